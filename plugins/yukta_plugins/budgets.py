"""What a run may spend on models and tools. The ledger is the run's, and outlasts a crash."""

import attrs
from attrs.validators import ge, optional

from yukta.plugin import AbortRun, BadInput, Context, doc


class BudgetSpent(BadInput):
    """Another try would find it just as spent."""


@attrs.frozen(kw_only=True)
class Prices:
    """For a million tokens."""

    input: float = attrs.field(validator=ge(0))
    output: float = attrs.field(validator=ge(0))

    def cost(self, input_tokens: int, output_tokens: int) -> float:
        return (self.input * input_tokens + self.output * output_tokens) / 1e6


@attrs.frozen(kw_only=True)
class Budget:
    """It is tested before a call and charged after, so the last call can overshoot it."""

    max_tokens: int | None = attrs.field(default=None, validator=optional(ge(0)))
    max_cost: float | None = attrs.field(default=None, validator=optional(ge(0)))
    max_calls: int | None = attrs.field(
        default=None, validator=optional(ge(0)), metadata=doc("Of tools, not of models")
    )
    agent: str = attrs.field(default="", metadata=doc("The name of a ledger of its own"))
    hard_stop: bool = attrs.field(default=False, metadata=doc("Abort the run when it is spent"))

    def spent(self, ctx: Context, what: str) -> float:
        """*what* is `tokens`, `cost` or `calls`."""
        return ctx.total(f"budget.{what}.{self.agent}")

    def check_model_call(self, ctx: Context) -> None:
        self._check(ctx, "tokens", self.max_tokens)
        self._check(ctx, "cost", self.max_cost)

    def charge_model_call(self, ctx: Context, tokens: int, cost: float) -> None:
        ctx.add_to_total(f"budget.tokens.{self.agent}", tokens)
        ctx.add_to_total(f"budget.cost.{self.agent}", cost)

    def take_tool_calls(self, ctx: Context, count: int) -> None:
        """All or none. Tested and charged at once, so that concurrent calls cannot overshoot."""
        if count:
            self._check(ctx, "calls", self.max_calls, count)
            ctx.add_to_total(f"budget.calls.{self.agent}", count)

    def give_back_tool_call(self, ctx: Context) -> None:
        ctx.add_to_total(f"budget.calls.{self.agent}", -1)

    def _check(self, ctx: Context, what: str, most: float | None, wanted: int = 1) -> None:
        if most is not None and (spent := self.spent(ctx, what)) + (wanted - 1) >= most:
            whose = f" of {self.agent!r}" if self.agent else ""
            text = f"the budget{whose} is spent: {spent:g} of {most:g} {what}"
            if spent < most:
                text = f"the budget{whose} covers {most - spent:g} of the {wanted} {what} wanted"
            raise AbortRun(text) if self.hard_stop else BudgetSpent(text)
