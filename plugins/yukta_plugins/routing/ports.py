"""Validators for config fields that name ports."""

from typing import Any


def optional_port(_node: object, _field: object, name: str | None) -> None:
    """Empty text, as a form sends it, counts as no port."""
    if name:
        port_names(_node, _field, [name])


def port_names(_node: object, _field: object, names: Any) -> None:
    """*names* is a list of ports, an object whose values are ports, or None."""
    for name in names.values() if isinstance(names, dict) else names or ():
        if not isinstance(name, str) or name.strip() in ("", "*"):
            raise ValueError(f"{name!r} cannot be the name of a port")
