"""What the decision nodes share: their keys, the state that they judge, and their output."""

from typing import Any, Literal

import attrs
from attrs.converters import optional
from attrs.validators import ge, le

from yukta.expressions import Expression, Interpolated
from yukta.plugin import BadInput, Context, Message, Route, Site, Traits, doc
from yukta_plugins.budgets import Budget
from yukta_plugins.decisions.cutting import Keep, cut
from yukta_plugins.decisions.judges import SYSTEMONE, ChatJudge, Judge, SystemOneJudge
from yukta_plugins.decisions.questions import Answer, Question, not_blank
from yukta_plugins.models.config import PROVIDER_DOC, ModelAccess
from yukta_plugins.models.conversation import as_text

_MAX_STATE_CHARS = 15_000
_USUAL_TIMEOUT = Interpolated(30)


def probability(default: float, meaning: str) -> float:
    return attrs.field(default=default, validator=[ge(0.0), le(1.0)], metadata=doc(meaning))


def metadata_key(default: str) -> str:
    return attrs.field(default=default, validator=not_blank, metadata=doc("The result's key"))


@attrs.frozen
class Verdict:
    result: Answer
    port: str = "default"
    priority: int | None = None


@attrs.frozen(kw_only=True)
class Deciding(ModelAccess):
    backend: Literal["SYSTEMONE", "LLM"] = attrs.field(
        default="SYSTEMONE",
        metadata=doc("Ollama's `/v1/systemone`, or a chat model under the `yukta.llm.*` settings"),
    )
    provider: Interpolated | None = attrs.field(
        default=None, converter=optional(Interpolated), metadata=doc(f"For `LLM`: {PROVIDER_DOC}")
    )
    timeout: Interpolated = attrs.field(
        default=_USUAL_TIMEOUT,
        converter=Interpolated,
        metadata=doc("Seconds for the model's answer") | {"kind": "NUMBER"},
    )
    state: Expression | None = attrs.field(
        default=None,
        converter=optional(Expression),
        metadata=doc("What is judged: text, or any other value as JSON. Default: the payload"),
    )
    max_state_chars: int = attrs.field(
        default=_MAX_STATE_CHARS, validator=[ge(2), le(_MAX_STATE_CHARS)]
    )
    on_overflow: Literal["fail", "truncate"] | None = attrs.field(
        default=None,
        metadata=doc(
            "For a longer state. `truncate` sets the metadata `<into>.truncated`. Default: `fail`,"
            " unless `stateKeep` is given"
        ),
    )
    state_keep: Keep | None = attrs.field(
        default=None, metadata=doc("The part that truncation keeps. Default: `head`")
    )
    concurrency: int = attrs.field(
        default=16, validator=[ge(1), le(10_000)], metadata=doc("Questions at once within a run")
    )
    keep_alive: Any = attrs.field(
        default=None, metadata=doc("For `SYSTEMONE`: how long the model stays loaded, such as `5m`")
    )
    num_ctx: int | None = attrs.field(
        default=None,
        validator=attrs.validators.optional(ge(1)),
        metadata=doc("For `SYSTEMONE`: the size of the context, in tokens"),
    )
    into: str

    def prepare(self, site: Site) -> None:
        super().prepare(site)
        if self.backend == "SYSTEMONE":
            site.require(SYSTEMONE.sdk, extra="ai")
            if self.budget != Budget():
                site.refuse("budget", "needs the backend LLM, since SYSTEMONE counts no tokens")
            if self.provider and str(self.provider.value).lower() != "ollama":
                site.refuse("provider", "needs the backend LLM")
            if type(self.keep_alive) not in (str, int, float, type(None)):
                site.refuse("keepAlive", "must be a duration such as 5m, or seconds")
            return
        if self.provider:
            self.prepare_chat(site, self.provider)
        else:
            site.refuse("provider", "is required with the backend LLM")
        if self.budget.max_cost is not None:
            site.refuse("budget.maxCost", "needs prices, which a decision does not have")
        for key, value in (("keepAlive", self.keep_alive), ("numCtx", self.num_ctx)):
            if value is not None:
                site.refuse(key, "needs the backend SYSTEMONE")

    @property
    def ports(self) -> tuple[str, ...]:
        return self.usual_ports

    def traits(self) -> Traits:
        return Traits(ports=self.ports, concurrency=self.concurrency, idle_timeout=None)

    async def decide(self, state: str, ctx: Context) -> Verdict:
        raise NotImplementedError

    async def process(self, message: Message, ctx: Context) -> Route:
        value = self.state.evaluate(message) if self.state else message.payload
        if value is None:
            raise BadInput("there is nothing to judge: the state is null")
        state, most = as_text(value), self.max_state_chars
        mark = f"{self.into}.truncated"
        metadata = {key: value for key, value in message.metadata.items() if key != mark}
        if len(state) > most:
            if self.on_overflow == "fail" or not (self.on_overflow or self.state_keep):
                raise BadInput(
                    f"the state has {len(state)} characters, and maxStateChars is {most};"
                    " to judge a part of it, set onOverflow to truncate"
                )
            state, metadata[mark] = cut(state, most, self.state_keep or "head"), True
        verdict = await self.decide(state, ctx)
        message = message.replace(metadata=metadata | {self.into: verdict.result})
        if verdict.priority is not None:
            message = message.replace(priority=verdict.priority)
        return Route(verdict.port, message)

    async def judge(self, ctx: Context, *, passes_stray_choice: bool = False) -> Judge:
        if self.backend == "LLM":
            return ChatJudge(await self.chat_model(ctx))
        endpoint = await self.endpoint(ctx, SYSTEMONE)
        return SystemOneJudge(endpoint, self.keep_alive, self.num_ctx, passes_stray_choice)

    async def answer(self, question: Question, state: str, ctx: Context, **options: bool) -> Answer:
        name = self.type_name.lower()
        return (await (await self.judge(ctx, **options)).ask(state, {name: question}))[name]
