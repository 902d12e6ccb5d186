"""Naming things without importing them, so that a program pays only for what it uses."""

import importlib
import sys
from collections.abc import Callable
from typing import Any


class Lazy:
    """Stands for the node type, settings class or command at *path*: `"module:attribute"`.

    *names* say when it is needed. They are a node type's `type_name` and then its aliases, the
    prefixes of a settings class's keys, or a command's name. *help* is a command's line in
    `yukta --help`.
    """

    def __init__(self, path: str, *names: str, help: str = "") -> None:
        if ":" not in path or not names:
            raise ValueError(f'write Lazy("module:attribute", "name"), not Lazy({path!r}, ...)')
        self.path, self.names, self.help = path, names, help

    def __repr__(self) -> str:
        return f"Lazy({', '.join(map(repr, (self.path, *self.names)))})"

    def load(self) -> Any:
        module, _, attribute = self.path.partition(":")
        return getattr(importlib.import_module(module), attribute)


def lazy_exports(package: str, **modules: str) -> Callable[[str], Any]:
    """A `__getattr__` for *package*, which imports each of these names on first use.

    Each keyword is a name, and its value the submodule that has it, or that it is.
    """

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = importlib.import_module(f"{package}.{modules[name]}")
        found = module if modules[name] == name else getattr(module, name)
        setattr(sys.modules[package], name, found)
        return found

    return find
