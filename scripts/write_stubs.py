"""Writes the types of the blocking and asyncio handles from the trio classes: `make stubs`."""

import ast
import inspect
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from yukta import aio, blocking
from yukta.testing import blocking as blocking_harness

ROOT = Path(__file__).parents[1]
NOTICE = "# Written by `make stubs`. Edit the classes that these mirror."
HANDLES = {name for name in vars(blocking) if hasattr(getattr(blocking, name), "_family")}
# What a stream's hand-written methods take and give, which they leave open.
ITEMS = {"Reader": "Item", "Subscription": "events.Event"}
MIRRORED_BY_HAND = {"next_batch", "so_far"}

Function = ast.FunctionDef | ast.AsyncFunctionDef


def tree_of(thing: object) -> ast.Module:
    return ast.parse(inspect.getsource(thing))


def imports_for(module: ModuleType) -> Iterator[str]:
    """All that the module's annotations could name. ruff drops what they do not."""
    tree = tree_of(module)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield ast.unparse(node)
        elif isinstance(node, ast.ImportFrom):
            names = (each for each in node.names if each.name not in HANDLES)
            yield from (f"from {node.module} import {ast.unparse(each)}" for each in names)
    for node in tree.body:
        if isinstance(node, ast.Assign) and (name := ast.unparse(node.targets[0]))[0].isupper():
            yield f"from {module.__name__} import {name}"


def signature(node: Function, blocks: bool) -> str:
    node.body = node.body[:1] if ast.get_docstring(node) else [ast.Expr(ast.Constant(...))]
    text = ast.unparse(node).replace("async def ", "def " if blocks else "async def ", 1)
    return text.replace("-> ResultEvents", "-> Reader[yukta.ResultEvent]")


def members(cls: type, blocks: bool) -> Iterator[tuple[str, str]]:
    [tree] = tree_of(cls).body
    functions = [node for node in tree.body if isinstance(node, Function)]
    decorators = {node: {ast.unparse(each) for each in node.decorator_list} for node in functions}
    overloaded = {node.name for node in functions if "overload" in decorators[node]}
    for node in tree.body:
        if isinstance(node, ast.AnnAssign):
            name = ast.unparse(node.target)
            yield name, f"@property\ndef {name}(self) -> {ast.unparse(node.annotation)}: ..."
        elif isinstance(node, Function) and "classmethod" not in decorators[node]:
            is_implementation = node.name in overloaded and "overload" not in decorators[node]
            if not is_implementation:
                yield node.name, signature(node, blocks)


def class_text(handle: type, original: type | None, module: ModuleType) -> str:
    name, found = handle.__name__, dict[str, list[str]]()
    theirs = [each for each in original.__mro__ if is_ours(each)] if original else []
    own = [
        each for each in handle.__mro__ if each.__module__ in (module.__name__, "yukta.blocking")
    ]
    for cls in (*theirs[::-1], *own[::-1]):
        of_class: dict[str, list[str]] = {}
        for member, text in members(cls, cls in theirs and module is not aio):
            is_special = cls in own and member.endswith("__") and member != "__init__"
            by_hand = cls in own and member in MIRRORED_BY_HAND
            if (member[0] != "_" or is_special) and not by_hand:
                if member in ("__next__", "__anext__", "__await__") and name in ITEMS:
                    text = text.replace("-> Any", f"-> {ITEMS[name]}")
                    text = text.replace("list[Any]", f"list[{ITEMS[name]}]")
                of_class.setdefault(member, []).append(text)
        found |= of_class
    lines = f'"""{inspect.getdoc(handle)}\n"""'.splitlines() if handle.__doc__ else []
    lines += [line for texts in found.values() for text in texts for line in text.splitlines()]
    bases = "(Generic[Item])" if name == "Reader" else ""
    return f"class {name}{bases}:\n" + "\n".join(f"    {line}" for line in lines)


def is_ours(cls: type) -> bool:
    return cls.__module__.startswith("yukta")


def stub_of(module: ModuleType) -> str:
    originals = {handle: original for original, handle in module._family._handles.items()}
    parts, sources = [], [module]
    for node in tree_of(module).body:
        if isinstance(node, ast.ClassDef) and node.name[0] != "_":
            handle = getattr(module, node.name)
            original = originals.get(handle)
            sources += [inspect.getmodule(original)] if original else []
            parts.append(class_text(handle, original, module))
        elif isinstance(node, ast.FunctionDef) and node.name[0] != "_":
            parts.append(signature(node, False))
    imports = {line for source in sources for line in imports_for(source)}
    imports = {line for line in imports if not line.startswith(f"from {module.__name__} ")}
    imports |= {"from typing import Self"}
    if module is blocking_harness:
        imports |= {f"from yukta.blocking import {name}" for name in HANDLES}
    return "\n".join([NOTICE, f'"""{module.__doc__}"""', *sorted(imports), *parts])


def tidied(text: str, path: Path) -> str:
    fixes = ["check", "--fix-only", "--unsafe-fixes", "--quiet"]
    for arguments in (fixes, ["format"]):
        command = [sys.executable, "-m", "ruff", *arguments, "--stdin-filename", str(path)]
        done = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
        text = done.stdout
    return text


def main() -> None:
    stale = []
    for module in (blocking, aio, blocking_harness):
        path = ROOT / f"{module.__name__.replace('.', '/')}.pyi"
        text = tidied(stub_of(module), path)
        if "--check" not in sys.argv:
            path.write_text(text, encoding="utf-8")
        elif path.read_text(encoding="utf-8") != text:
            stale.append(path.name)
    sys.exit(f"{', '.join(stale)} are stale; run `make stubs`" if stale else 0)


main()
