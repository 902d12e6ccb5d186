"""The rounds of a loop, from its start or a wake until its end or its next wait."""

from typing import TYPE_CHECKING

import attrs
from msgspec.structs import replace

from yukta.plugin import (
    AbortRun,
    BadInput,
    Context,
    Message,
    NodeError,
    RetryAfter,
    Route,
    Sleep,
    Wait,
)
from yukta_plugins.loops.position import Position, last_on_each_port

if TYPE_CHECKING:
    from yukta_plugins.loops.nodes import Loop

_EXHAUSTED = "loop.exhausted"
_FAILURE_FIELDS = ("origDest", "failureReason", "exceptionDetail")


class Rounds:
    wait: Wait | None = None
    _over = _exhausted = False
    _last_error: Exception | None = None
    _fatal: Exception | None = None

    def __init__(self, loop: "Loop", given: Message, ctx: Context, *, needs_output: bool) -> None:
        self._loop, self._given, self._ctx, self._needs_output = loop, given, ctx, needs_output
        self._target_is_pure = loop.target.traits().pure
        self._target_wake = None
        if ctx.wake is None:
            self._at = Position(ctx.now())
            return
        self._at = Position.from_memo(ctx.wake.memo, given)
        if self._at.round_output is not None:
            notes = ctx.wake.notes[self._at.earlier_notes :]
            self._target_wake = replace(ctx.wake, memo=self._at.target_memo, notes=notes)
        else:
            self._end_if_at_limit(pause=0)  # the wake may have come late

    @property
    def can_go_on(self) -> bool:
        return not self._over and self.wait is None

    async def play(self) -> list[Route]:
        """Run one round, or as much of it as precedes a wait, and return what the target sent."""
        at, ctx = self._at, self._ctx
        ctx.heartbeat()
        if at.round_output is None:
            at.rounds, at.round_output = at.rounds + 1, []
            at.earlier_notes = len(ctx.wake.notes) if ctx.wake else 0
            ctx.log(f"[Loop] Node: {ctx.node_id} - Iteration {at.rounds}")
        wake, self._target_wake, at.target_memo = self._target_wake, None, None
        sent: list[Route] = []
        pause = self._loop.delay_interval.total_seconds()
        try:
            sent, wait = await ctx.call(self._loop.target, self._next_input(), wake, at.rounds)
            output = at.round_output = last_on_each_port(at.round_output + sent)
            if wait is not None:
                at.target_memo = wait.memo
                self.wait = attrs.evolve(wait, memo=at.to_memo())
                return sent
            self._judge(output)
        except Exception as error:
            self._fail_round(error)
            pause = max(pause, error.seconds) if isinstance(error, RetryAfter) else pause
        at.round_output = None
        if not self._over:
            self._end_if_at_limit(pause)
        # Even a wait of no time commits the round, so that its effects are not repeated after a
        # crash, and lets go of the session data that it locked.
        if not self._over and (pause or not self._target_is_pure):
            self.wait = Sleep(pause, memo=at.to_memo())
        return self._marked(sent)

    def raise_if_failed(self) -> None:
        if self._fatal is not None:
            raise self._fatal
        if self._over and not self._at.good_rounds:
            kind = BadInput if isinstance(self._last_error, BadInput) else NodeError
            problem = f"every round failed; round {self._at.rounds} with {self._at.last_error}"
            raise kind(problem) from self._last_error

    def last_good_output(self) -> list[Route]:
        return self._marked(self._at.good_output)

    def _current(self) -> Message:
        return self._at.good_output[-1].value if self._at.good_output else self._given

    def _next_input(self) -> Message:
        """The current message, without marks that would be taken for the next round's own."""
        message = self._current()
        if _EXHAUSTED in message.metadata:
            metadata = {key: value for key, value in message.metadata.items() if key != _EXHAUSTED}
            message = message.replace(metadata=metadata)
        if message.field("failureReason") != self._given.field("failureReason"):
            message = message.replace(**{name: self._given.field(name) for name in _FAILURE_FIELDS})
        return message

    def _judge(self, output: list[Route]) -> None:
        at, condition = self._at, self._loop.exit_condition
        if self._needs_output and not output:
            raise NodeError(f"{self._loop.target_plugin_id} emitted nothing")
        latest = output[-1].value if output else self._current()
        variables = {"iterationCount": at.rounds, "elapsedTimeMs": round(self._elapsed() * 1000)}
        self._over = condition is None or condition.test(latest, variables)
        at.good_rounds, at.good_output = at.good_rounds + 1, output or at.good_output

    def _fail_round(self, error: Exception) -> None:
        at, strategy = self._at, self._loop.failure_strategy
        self._last_error, at.last_error = error, f"{type(error).__name__}: {error}"
        self._over = strategy != "RETRY"
        problem = f"Round {at.rounds} failed with {at.last_error}"
        if _aborts_run(error):
            self._over, self._fatal = True, error
        elif strategy == "ESCALATE":
            self._fatal = AbortRun(problem)
            self._fatal.__cause__ = error
        elif strategy == "ABORT":
            self._fatal = error
        else:
            self._ctx.log(f"[Loop] {problem}", "WARN")

    def _elapsed(self) -> float:
        return self._ctx.now() - self._at.started

    def _end_if_at_limit(self, pause: float) -> None:
        """End the loop unless another round may begin after *pause*."""
        if self._at.rounds >= self._loop.max_iterations:
            limit = "maxIterations"
        elif self._elapsed() + pause >= self._loop.max_duration.total_seconds():
            limit = "maxDuration"
        else:
            return
        self._over = self._exhausted = True
        self._ctx.log(f"[Loop] {limit} ended the loop after round {self._at.rounds}", "WARN")

    def _marked(self, routes: list[Route]) -> list[Route]:
        if not self._exhausted:
            return routes
        mark = {_EXHAUSTED: True}
        return [
            Route(route.port, route.value.replace(metadata=route.value.metadata | mark))
            for route in routes
        ]


def _aborts_run(error: Exception) -> bool:
    return ExceptionGroup("", [error]).subgroup(AbortRun) is not None
