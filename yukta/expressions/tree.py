"""The syntax tree of an expression. Chains are flat, so their length costs no stack."""

from typing import Any

import attrs


@attrs.frozen
class Literal:
    value: Any
    position: int


@attrs.frozen
class Variable:
    name: str


@attrs.frozen
class ListOf:
    items: tuple["Node", ...]


@attrs.frozen
class MapOf:
    entries: tuple[tuple["Node", "Node"], ...]


@attrs.frozen
class Unary:
    symbol: str
    operand: "Node"


@attrs.frozen
class Operation:
    """Binary operators of one level, applied from the left."""

    first: "Node"
    rest: tuple[tuple[str, "Node"], ...]


@attrs.frozen
class Logic:
    """A chain of `or`, which a true operand decides, or of `and`, which a false one does."""

    decisive: bool
    operands: tuple["Node", ...]


@attrs.frozen
class Choice:
    """A chain of `test ? result :` arms. One with no result is `test ?:`."""

    arms: tuple[tuple["Node", "Node | None"], ...]
    otherwise: "Node"


@attrs.frozen
class Property:
    name: str
    safe: bool = False


@attrs.frozen
class Index:
    index: "Node"
    safe: bool


@attrs.frozen
class Call:
    name: str
    arguments: tuple["Node", ...]
    position: int
    safe: bool = False


@attrs.frozen
class Loop:
    """A selection (`?`, `^` or `$`) or a projection (`!`)."""

    symbol: str
    body: "Node"
    safe: bool


Step = Property | Index | Call | Loop


@attrs.frozen
class Path:
    """Steps from a value. With no start they begin at `#this`, as a bare name does."""

    start: "Node | None"
    steps: tuple[Step, ...]


Node = Literal | Variable | ListOf | MapOf | Unary | Operation | Logic | Choice | Path


def bare_word(node: Node) -> str | None:
    match node:
        case Path(None, (Property(name),)):
            return name
    return None


def references(node: Node) -> tuple[set[str], set[str]]:
    """The bare names that are read from the root, and the methods that are called."""
    names: set[str] = set()
    methods: set[str] = set()
    pending: list[tuple[Any, bool]] = [(node, True)]
    while pending:
        part, on_root = pending.pop()
        match part:
            case Path(None, (Property(name), *_)) if on_root:
                names.add(name)
            case Call(name):
                methods.add(name)
            case Loop():
                on_root = False
        if attrs.has(type(part)):
            part = attrs.astuple(part, recurse=False)
        if isinstance(part, tuple):
            pending += ((each, on_root) for each in part)
    return names, methods
