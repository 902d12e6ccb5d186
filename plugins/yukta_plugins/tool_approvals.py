"""The keys of the nodes whose tool calls may wait for a person."""

from collections.abc import Iterable
from typing import Any

import attrs
from attrs.validators import and_, gt, max_len, min_len, optional

from yukta.plugin import AwaitSignal, Json, Traits, Wake, doc

_TIMEOUT: Any = optional(gt(0))


def _names(given: Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


@attrs.frozen(kw_only=True, slots=False)  # without slots, so that a node may have another base
class ToolApprovals:
    require_approval: tuple[str, ...] = attrs.field(
        default=(),
        converter=_names,
        metadata=doc('The tools that wait for an approval; `["*"]` is all'),
    )
    approval_signal: str = attrs.field(
        default="approve",
        validator=and_(min_len(1), max_len(128)),
        metadata=doc("Its name. A signal is refused until there is a call to show"),
    )
    approval_timeout_seconds: float | None = attrs.field(
        default=3600, validator=_TIMEOUT, metadata=doc("For each call; null is no limit")
    )

    def with_approvals(self, traits: Traits) -> Traits:
        signals = {self.approval_signal: ()} if self.require_approval else {}
        return attrs.evolve(traits, signals=signals, early_signals=False)

    def needs_approval(self, tool: str) -> bool:
        return "*" in self.require_approval or tool in self.require_approval

    def approval_of(self, call: Json, memo: Json = None) -> AwaitSignal:
        seconds = self.approval_timeout_seconds
        return AwaitSignal(self.approval_signal, seconds, shown=call, memo=memo)

    def refusal_in(self, wake: Wake) -> str | None:
        """Why the call may not be made, once its approval has ended."""
        if (answer := wake.answer) is None:
            return f"nobody approved the call in {self.approval_timeout_seconds:g} s"
        if answer.decision == "approve":
            return None
        who, why = f" by {answer.by}" * bool(answer.by), f": {answer.data}" * bool(answer.data)
        return f"the call was rejected{who}{why}"
