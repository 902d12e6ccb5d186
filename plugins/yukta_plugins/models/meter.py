"""Charging a model's replies to the run that asked for them."""

import attrs

from yukta.plugin import BadInput, Context
from yukta_plugins.budgets import Budget, Prices
from yukta_plugins.models.conversation import Completion


class UsageUnknown(BadInput):
    """A server that does not count tokens will not count them at another try."""


@attrs.frozen
class Meter:
    ctx: Context
    budget: Budget
    prices: Prices | None = None

    def check(self) -> None:
        self.budget.check_model_call(self.ctx)

    def charge(self, provider: str, completion: Completion) -> float:
        """Returns the cost."""
        ctx, budget = self.ctx, self.budget
        if not completion.has_usage:
            if budget.max_tokens is not None or budget.max_cost is not None:
                raise UsageUnknown("the reply has no token usage, so the budget cannot be kept")
            ctx.log("The model's reply has no token usage, so it was not counted", "WARN")
            return 0
        sent, received = completion.input_tokens or 0, completion.output_tokens or 0
        cost = self.prices.cost(sent, received) if self.prices else 0
        budget.charge_model_call(ctx, sent + received, cost)
        ctx.measure("llm.tokens", sent, provider=provider, direction="input")
        ctx.measure("llm.tokens", received, provider=provider, direction="output")
        if self.prices:
            ctx.measure("llm.cost", cost, provider=provider)
        return cost

    def note_retry(self, error: Exception, delay: float) -> None:
        self.ctx.heartbeat()
        self.ctx.log(f"The model call failed; next in {delay:.3g} s: {error}", "WARN")
