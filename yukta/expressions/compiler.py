"""Syntax tree to closures: picks the cheapest closure for each node."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any, assert_never

from yukta.expressions import closures, tree
from yukta.expressions.closures import Frame, Run
from yukta.expressions.errors import EvaluationError, ExpressionSyntaxError
from yukta.expressions.limits import MAX_NESTING, MAX_PATTERN_STEPS, too_deep
from yukta.expressions.members import map_key, methods_named
from yukta.expressions.operators import BINARY, UNARY
from yukta.expressions.regex import check_pattern
from yukta.expressions.text import text_form
from yukta.expressions.values import kind_of

_MESSAGE_VARIABLES = {"payload": "payload", "metadata": "metadata", "headers": "metadata"}
# Up to this many operations on whole values run without reading the clock.
_UNMETERED_OPERATIONS = 8


def compile_tree(node: tree.Node) -> Run:
    """Return a function of the root and the variables that gives a JSON value."""
    compiler = _Compiler()
    body = compiler.node(node)
    run = closures.unary(_to_json, body) if compiler.may_leave_json else body
    if compiler.needs_frame:
        return lambda root, variables: run(root, Frame(root, variables))
    return run


def _to_json(value: Any) -> Any:
    match kind_of(value):
        case "timestamp":
            return text_form(value)
        case "message":
            return value.to_json()
        case "list":
            return [_to_json(item) for item in value]
        case "map":
            return {key: _to_json(item) for key, item in value.items()}
    return value


def _key(step: tree.Step) -> str | None:
    """Return the key that *step* reads from a map, if it is written out."""
    match step:
        case tree.Property(key) | tree.Index(tree.Literal(str() as key)):
            return key
    return None


def _keys(steps: Sequence[tree.Step]) -> list[str]:
    return [str(key) for key in takewhile(lambda key: key is not None, map(_key, steps))]


class _Compiler:
    def __init__(self) -> None:
        self.needs_frame = False
        # Whether the message itself, or its timestamp, can be part of the result.
        self.may_leave_json = False
        self._in_loop = False
        self._depth = 0
        self._operations = 0
        self._position = 0
        self._pattern_sizes: dict[str, int] = {}

    def node(self, node: tree.Node) -> Run:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise too_deep(self._position)
        run = self._closure(self._normalised(node))
        self._depth -= 1
        return run

    def _closure(self, node: tree.Node) -> Run:
        match node:
            case tree.Literal(value, position):
                self._position = position
                return closures.constant(value)
            case tree.Variable(name):
                self.needs_frame = True
                return lambda this, frame: frame.variables.get(name)
            case tree.ListOf(items):
                return closures.list_of([self.node(item) for item in items])
            case tree.MapOf(entries):
                return closures.map_of([(self._map_key(k), self.node(v)) for k, v in entries])
            case tree.Unary(symbol, operand):
                return closures.unary(UNARY[symbol], self.node(operand))
            case tree.Operation():
                return self._operation(node)
            case tree.Logic(decisive, operands):
                return closures.logic(decisive, [self.node(operand) for operand in operands])
            case tree.Choice(arms, otherwise):
                runs = [(self.node(test), self.node(then) if then else None) for test, then in arms]
                return closures.choice(runs, self.node(otherwise))
            case tree.Path():
                return self._path(node)
        assert_never(node)

    def _normalised(self, node: tree.Node) -> tree.Node:
        """Restate the built-in variables as paths from `#this` or, in a loop, from `#root`."""
        start, steps = (node.start, node.steps) if isinstance(node, tree.Path) else (node, ())
        if not isinstance(start, tree.Variable):
            return node
        if start.name in _MESSAGE_VARIABLES:
            steps = (tree.Property(_MESSAGE_VARIABLES[start.name]), *steps)
        elif start.name not in ("root", "this"):
            return node
        is_this = start.name == "this" or not self._in_loop
        return tree.Path(None if is_this else tree.Variable("root"), steps)

    def _map_key(self, node: tree.Node) -> str | Run:
        if isinstance(node, tree.Literal):
            return map_key(node.value)
        return tree.bare_word(node) or self.node(node)

    def _check_regex(self, node: tree.Node) -> None:
        """A dozen characters, such as `\\pL{400}`, can take a tenth of a second to compile."""
        if isinstance(node, tree.Literal) and isinstance(node.value, str):
            self._pattern_sizes[node.value] = check_pattern(node.value, node.position)
            if sum(self._pattern_sizes.values()) > MAX_PATTERN_STEPS:
                problem = "the regular expressions are too large together; lower their counts"
                raise ExpressionSyntaxError(problem, node.position)

    def _count_operation(self) -> bool:
        """Note work that grows with the data, and tell whether it should watch the clock."""
        self._operations += 1
        metered = self._operations > _UNMETERED_OPERATIONS
        self.needs_frame |= metered
        return metered

    def _operation(self, node: tree.Operation) -> Run:
        first = self.node(node.first)
        symbol, right = node.rest[0]
        if symbol == "matches":
            self._check_regex(right)
        if len(node.rest) == 1 and isinstance(right, tree.Literal):
            run = closures.with_constant(first, self._payload_key(node.first), symbol, right.value)
            if symbol in ("==", "!="):
                return run
        else:
            run = closures.operation(first, [(BINARY[s], self.node(n)) for s, n in node.rest])
        return closures.metered(run) if self._count_operation() else run

    def _payload_key(self, node: tree.Node) -> str | None:
        match self._normalised(node):
            case tree.Path(None, (tree.Property("payload"), tree.Property(key))):
                return None if self._in_loop else key
        return None

    def _path(self, node: tree.Path) -> Run:
        if node.start is not None and node.start != tree.Variable("root"):
            return closures.path(self.node(node.start), self._steps(node.steps))
        keys = _keys(node.steps)
        if node.start is None and self._in_loop:
            return self._from_this(node.steps)
        self.may_leave_json |= not keys or keys[0] == "timestamp"
        start = self._from_this(node.steps[: len(keys)])
        if keys and keys[0] in ("payload", "metadata"):
            if len(keys) > 1 and isinstance(node.steps[len(keys) - 1], tree.Index):
                start = closures.optional_key(keys[0], keys[1:], start)
            else:
                start = closures.message_keys(keys[0], keys[1:], start)
        head: Run = start if node.start is None else lambda this, frame: start(frame.root, frame)
        return closures.path(head, self._steps(node.steps[len(keys) :]))

    def _from_this(self, steps: Sequence[tree.Step]) -> Run:
        if steps and isinstance(first := steps[0], tree.Property) and not first.safe:
            return closures.path(closures.own_property(first.name), self._steps(steps[1:]))
        return closures.path(lambda this, frame: this, self._steps(steps))

    def _steps(self, steps: Sequence[tree.Step]) -> list[closures.Step]:
        return [closures.null_safe(self._step(s)) if s.safe else self._step(s) for s in steps]

    def _step(self, step: tree.Step) -> closures.Step:
        match step:
            case tree.Property("length"):
                return self._through_text(closures.property_step("length"))
            case tree.Property(name):
                return closures.property_step(name)
            case tree.Index(index):
                read = closures.index_step(self.node(index), tree.bare_word(index))
                return self._through_text(read) if _key(step) is None else read
            case tree.Call():
                return self._call(step)
            case tree.Loop():
                return self._loop(step)
        assert_never(step)

    def _through_text(self, step: closures.Step) -> closures.Step:
        """On a string, *step* counts its way through the UTF-16 code units."""
        return closures.metered_step(step) if self._count_operation() else step

    def _call(self, call: tree.Call) -> closures.Step:
        try:
            methods = methods_named(call.name, len(call.arguments))
        except EvaluationError as error:
            raise ExpressionSyntaxError(str(error), call.position) from None
        if call.name in ("matches", "split"):
            self._check_regex(call.arguments[0])
        arguments = [self.node(argument) for argument in call.arguments]
        return closures.call_step(call.name, methods, arguments, self._count_operation())

    def _loop(self, loop: tree.Loop) -> closures.Step:
        self.needs_frame = True
        outer, self._in_loop = self._in_loop, True
        body, shape = self.node(loop.body), self._normalised(loop.body)
        self._in_loop = outer
        if loop.symbol != "!":
            return closures.selection_step(loop.symbol, body)
        # A part of each item is no larger than the items were.
        is_part = (
            isinstance(shape, tree.Path)
            and shape.start is None
            and len(_keys(shape.steps)) == len(shape.steps)
        )
        return closures.projection_step(body, may_grow=not is_part)
