"""The decisions that judge each message by itself."""

import attrs
from attrs.validators import max_len, min_len

from yukta.plugin import Context, Site, doc
from yukta_plugins.decisions.deciding import Deciding, Verdict, metadata_key, probability
from yukta_plugins.decisions.questions import Question, check_levels, check_options, not_blank


@attrs.frozen(kw_only=True)
class Classify(Deciding):
    """Asks a model which label fits, and leaves the payload alone.

    `metadata[into]` gets `{"choice", "label", "probability", "probabilities", "uncertain"}`, where
    `label` is the choice again. As with every decision, an answer that lacks its number fails the
    message. A choice that is no label is uncertain under `SYSTEMONE`, and fails under `LLM`.
    """

    type_name = "CLASSIFY"

    labels: dict[str, str] = attrs.field(
        validator=lambda _, __, labels: check_options(labels),
        metadata=doc("2 or more, each with its description"),
    )
    question: str = attrs.field(default="Which label fits best?", validator=not_blank)
    min_probability: float = probability(0.6, "A choice below it is uncertain")
    route_by_label: bool = attrs.field(
        default=False, metadata=doc("Use a port for each label, and `uncertain`")
    )
    priority_by_label: dict[str, int] = attrs.field(
        factory=dict, metadata=doc("The message's `priority` for a label that is certain")
    )
    into: str = metadata_key("classification")

    def prepare(self, site: Site) -> None:
        super().prepare(site)
        for label in sorted(self.priority_by_label.keys() - self.labels.keys()):
            site.refuse("priorityByLabel", f"{label!r} is not one of the labels")
        for label in ("*", "error"):
            if self.route_by_label and label in self.labels:
                site.refuse("labels", f"{label!r} cannot be the name of a label's port")

    @property
    def ports(self) -> tuple[str, ...]:
        return tuple(self.labels | {"uncertain": ""}) if self.route_by_label else ("default",)

    async def decide(self, state: str, ctx: Context) -> Verdict:
        question = Question("choice", self.question, self.labels)
        answer = await self.answer(question, state, ctx, passes_stray_choice=True)
        label = answer["choice"]
        uncertain = label not in self.labels or answer["probability"] < self.min_probability
        return Verdict(
            answer | {"label": label, "uncertain": uncertain},
            ("uncertain" if uncertain else label) if self.route_by_label else "default",
            None if uncertain else self.priority_by_label.get(label),
        )


@attrs.frozen(kw_only=True)
class Gate(Deciding):
    """Asks a model a yes-or-no question, and sends the message to `pass` or `reject`.

    `metadata[into]` gets `{"probability", "passed"}`. The probability is that of yes.
    """

    type_name = "GATE"
    usual_ports = ("pass", "reject")

    question: str = attrs.field(validator=not_blank)
    threshold: float = probability(0.5, "The least probability that passes")
    into: str = metadata_key("gate")

    async def decide(self, state: str, ctx: Context) -> Verdict:
        answer = await self.answer(Question("yesno", self.question), state, ctx)
        passed = answer["probability"] >= self.threshold
        return Verdict(answer | {"passed": passed}, "pass" if passed else "reject")


@attrs.frozen(kw_only=True)
class Score(Deciding):
    """Asks a model to place the message on a scale.

    `metadata[into]` gets `{"score", "level"}`. The score runs from 0 for the lowest level, and may
    lie between two; `level` is the name of the nearest.
    """

    type_name = "SCORE"

    question: str = attrs.field(validator=not_blank)
    levels: list[str] = attrs.field(
        validator=lambda _, __, levels: check_levels(levels),
        metadata=doc("2 to 26 names, the lowest first"),
    )
    threshold: float | None = attrs.field(
        default=None, metadata=doc("Use the ports `high`, from this score up, and `low`")
    )
    into: str = metadata_key("score")

    def prepare(self, site: Site) -> None:
        super().prepare(site)
        if self.threshold is not None and not 0 <= self.threshold <= len(self.levels) - 1:
            site.refuse("threshold", f"must be a score from 0 to {len(self.levels) - 1}")

    @property
    def ports(self) -> tuple[str, ...]:
        return ("default",) if self.threshold is None else ("high", "low")

    async def decide(self, state: str, ctx: Context) -> Verdict:
        answer = await self.answer(Question("score", self.question, self.levels), state, ctx)
        result = answer | {"level": self.levels[int(answer["score"] + 0.5)]}
        if self.threshold is None:
            return Verdict(result)
        return Verdict(result, "high" if answer["score"] >= self.threshold else "low")


@attrs.frozen(kw_only=True)
class Ask(Deciding):
    """Asks a model several closed questions in one call. `metadata[into]` gets each answer by name.

    | `type` | `criteria` | Answer |
    |---|---|---|
    | `choice` | 2 or more options, with descriptions | `choice`, `probability`, `probabilities` |
    | `yesno` | None | `probability` |
    | `score` | 2 to 26 levels, the lowest first | `score` |
    """

    type_name = "ASK"

    questions: dict[str, Question] = attrs.field(
        validator=[min_len(1), max_len(64)],
        metadata=doc("Up to 64 of `{type, instructions, criteria}`, by name"),
    )
    into: str = metadata_key("answers")

    async def decide(self, state: str, ctx: Context) -> Verdict:
        return Verdict(await (await self.judge(ctx)).ask(state, self.questions))
