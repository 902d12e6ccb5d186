"""The `yukta` command."""

from yukta.cli.group import main

__all__ = ["main"]
