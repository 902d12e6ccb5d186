"""Where messages end, and become the results of a run."""

from typing import Literal

import attrs

from yukta.expressions import text_form
from yukta.plugin import Context, Message, Site, Terminal, Traits, doc


@attrs.frozen
class ResultTerminal(Terminal):
    """Makes each message a result of the run, and does nothing else."""

    type_name = "RESULT_TERMINAL"

    def traits(self) -> Traits:
        return Traits(pure=True)


@attrs.frozen
class ConsoleTerminal(Terminal):
    """Makes each message a result, and writes its payload to the run's log."""

    type_name = "CONSOLE_TERMINAL"

    def traits(self) -> Traits:
        return Traits(pure=True)

    def process(self, message: Message, ctx: Context) -> Message:
        ctx.log(f"Consuming message: {text_form(message.payload)}")
        return message


@attrs.frozen(kw_only=True)
class OutcomeTerminal(Terminal):
    """Reports an outcome to a parent workflow if a message reaches it. The run still succeeds."""

    type_name = "OUTCOME_TERMINAL"

    outcome: Literal["SUCCESS", "RETRY", "ESCALATE", "FAILED"] = attrs.field(
        metadata=doc("What reaching this terminal means")
    )
    restart_from: str | None = attrs.field(
        default=None, metadata=doc("The node from which a supervisor should restart")
    )
    reason: str | None = attrs.field(default=None, metadata=doc("Why, for people to read"))

    def prepare(self, site: Site) -> None:
        if self.restart_from is not None and self.restart_from not in site.node_ids:
            site.warn("restartFrom", f"there is no node {self.restart_from!r}")

    def traits(self) -> Traits:
        report = {"outcome": self.outcome, "restartFrom": self.restart_from, "reason": self.reason}
        return Traits(pure=True, report={key: value for key, value in report.items() if value})
