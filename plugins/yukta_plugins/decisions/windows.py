"""The decisions that compare a message with those before it."""

import json
from typing import Literal

import attrs
from attrs.converters import optional
from attrs.validators import ge, le

from yukta.expressions import Interpolated
from yukta.plugin import Context, Site, Traits, doc
from yukta_plugins.decisions.cutting import cut
from yukta_plugins.decisions.deciding import Deciding, Verdict, metadata_key, probability
from yukta_plugins.decisions.questions import Question, not_blank
from yukta_plugins.outbound import required_text

Window = list[dict[str, str]]  # the newest first
_REMEMBERED_CHARS, _MAX_WINDOW = 500, 1000


def _window_size(default: int) -> int:
    return attrs.field(
        default=default,
        validator=[ge(1), le(_MAX_WINDOW)],
        metadata=doc(f"Messages remembered, each by the first {_REMEMBERED_CHARS} characters"),
    )


def _side_by_side(state: str, window: Window) -> str:
    def line(name: str, text: str) -> str:  # quoted, so that no item can pose as two
        return f"{name}: {json.dumps(text, ensure_ascii=False)}"

    earlier = (line(f"Earlier item {n}", item["text"]) for n, item in enumerate(window, 1))
    return "\n".join([line("New item", state), *earlier])


@attrs.frozen(kw_only=True)
class Remembering(Deciding):
    window: int
    persist: Literal["none", "execution", "session"] = attrs.field(
        default="none",
        metadata=doc(
            "With `session` the workflow's runs share the window, and take turns. Otherwise each"
            " run starts with an empty one. Any window outlasts a crash"
        ),
    )
    window_key: Interpolated | None = attrs.field(
        default=None,
        converter=optional(Interpolated),
        metadata=doc("With `session`: the name of the window. Default: the node's id"),
    )
    concurrency: int = attrs.field(
        default=1, validator=[ge(1), le(10_000)], metadata=doc("No effect: it works serially")
    )

    def prepare(self, site: Site) -> None:
        super().prepare(site)
        if self.window_key and not self.window_key.is_constant and self.persist != "session":
            site.refuse("windowKey", "takes placeholders only with persist session")
        if self.persist == "session" and site.is_placed:
            site.refuse("persist", "session cannot run on a worker: the window is the engine's")

    def traits(self) -> Traits:
        return Traits(ports=self.ports, idle_timeout=None)

    async def compare(self, state: str, window: Window, ctx: Context) -> tuple[Verdict, bool]:
        """The verdict, and whether to remember the message."""
        raise NotImplementedError

    async def decide(self, state: str, ctx: Context) -> Verdict:
        if self.persist != "session":
            verdict, ctx.state["window"] = await self._step(state, ctx.state.get("window"), ctx)
            return verdict
        name = required_text("windowKey", self.window_key, ctx) if self.window_key else ctx.node_id
        place = f"window:{self.type_name}:{ctx.workflow_id}", ctx.masked(name)
        data = await ctx.session_data(lock=repr(place))
        verdict, window = await self._step(state, await data.get(*place), ctx)
        data.put(*place, window)
        return verdict

    async def _step(self, state: str, saved: Window | None, ctx: Context) -> tuple[Verdict, Window]:
        window = (saved or [])[: self.window]
        verdict, is_kept = await self.compare(state, window, ctx)
        if is_kept:
            item = {"id": ctx.message_id, "text": cut(ctx.masked(state), _REMEMBERED_CHARS)}
            window = [item, *window][: self.window]
        return verdict, window


@attrs.frozen(kw_only=True)
class Anomaly(Remembering):
    """Asks a model whether a message is unusual beside the latest ones.

    It leaves on `anomalous` or `normal`, and `metadata[into]` gets `{"probability", "warmup"}`.
    Until `minHistory` messages have passed, no model is asked: each is `normal`, with `warmup`.
    """

    type_name = "ANOMALY"
    usual_ports = ("anomalous", "normal")

    question: str = attrs.field(
        default="Is the new item unusual, compared with the earlier items?", validator=not_blank
    )
    window: int = _window_size(20)
    min_history: int = attrs.field(default=5, validator=ge(0))
    threshold: float = probability(0.5, "The least probability that is anomalous")
    into: str = metadata_key("anomaly")

    def prepare(self, site: Site) -> None:
        super().prepare(site)
        if self.window < self.min_history:
            text = f"is {self.min_history}, more than the window holds, so warm-up would never end"
            site.refuse("minHistory", text)

    async def compare(self, state: str, window: Window, ctx: Context) -> tuple[Verdict, bool]:
        if len(window) < self.min_history:
            return Verdict({"probability": 0.0, "warmup": True}, "normal"), True
        question = Question("yesno", self.question)
        answer = await self.answer(question, _side_by_side(state, window), ctx)
        port = "anomalous" if answer["probability"] >= self.threshold else "normal"
        return Verdict(answer | {"warmup": False}, port), True


@attrs.frozen(kw_only=True)
class Dedupe(Remembering):
    """Asks a model whether a message says the same as one of the latest unique ones.

    It leaves on `unique` or `duplicate`, and `metadata[into]` gets `{"duplicate"}`. For a duplicate
    that also has `duplicateOf`, the earlier message's id, and `probability`.
    """

    type_name = "DEDUPE"
    usual_ports = ("unique", "duplicate")

    window: int = _window_size(10)
    min_probability: float = probability(0.6, "A match below it counts as unique")
    into: str = metadata_key("dedupe")

    async def compare(self, state: str, window: Window, ctx: Context) -> tuple[Verdict, bool]:
        if window:
            ids = {str(number): item["id"] for number, item in enumerate(window, 1)}
            options = {number: f"It says the same as earlier item {number}" for number in ids}
            question = Question(
                "choice",
                "Which earlier item is the new item a duplicate of?",
                options | {"none": "It says something that no earlier item says"},
            )
            answer = await self.answer(question, _side_by_side(state, window), ctx)
            if answer["choice"] in ids and answer["probability"] >= self.min_probability:
                match = {"duplicateOf": ids[answer["choice"]], "probability": answer["probability"]}
                return Verdict({"duplicate": True} | match, "duplicate"), False
        return Verdict({"duplicate": False}, "unique"), True
