"""Where messages end, and become the results of a run."""

from typing import TYPE_CHECKING

from yukta import Lazy, hookimpl, lazy_exports

if TYPE_CHECKING:
    from yukta_plugins.terminals.nodes import ConsoleTerminal, OutcomeTerminal, ResultTerminal
else:
    __getattr__ = lazy_exports(
        __name__, ConsoleTerminal="nodes", OutcomeTerminal="nodes", ResultTerminal="nodes"
    )

__all__ = ["ConsoleTerminal", "OutcomeTerminal", "ResultTerminal"]


@hookimpl
def yukta_node_types() -> list[Lazy]:
    return [
        Lazy(f"{__name__}.nodes:ResultTerminal", "RESULT_TERMINAL"),
        Lazy(f"{__name__}.nodes:ConsoleTerminal", "CONSOLE_TERMINAL"),
        Lazy(f"{__name__}.nodes:OutcomeTerminal", "OUTCOME_TERMINAL"),
    ]
