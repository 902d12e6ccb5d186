"""The keys of the nodes that call a model."""

import math
from collections.abc import Sequence

import attrs
from attrs.converters import optional
from attrs.validators import ge

from yukta.expressions import Interpolated
from yukta.plugin import BadInput, Context, Json, Processor, Site, doc
from yukta_plugins.budgets import Budget, Prices
from yukta_plugins.models.chat import ChatModel
from yukta_plugins.models.conversation import Prompt, Reply, Tool, Turn, read_list
from yukta_plugins.models.endpoint import Endpoint, key_of
from yukta_plugins.models.guards import LlmSettings
from yukta_plugins.models.meter import Meter
from yukta_plugins.models.providers import OLLAMA, PROVIDERS, Provider, provider_named
from yukta_plugins.outbound import Destination, EgressSettings, required_text, seconds_of

_USUAL_TIMEOUT = Interpolated(120)
PROVIDER_DOC = ", ".join(f"`{name}`" for name in PROVIDERS)


def _number(name: str, value: Json) -> float:
    try:
        if 0 <= (number := float(str(value))) < math.inf:
            return number
    except ValueError:
        pass
    raise BadInput(f"{name} must be a number, and not below 0")


def _temperature(value: Json) -> float | None:
    return None if value is None else _number("temperature", value)


def _max_tokens(value: Json) -> int | None:
    if value is None:
        return None
    if (number := _number("maxTokens", value)) < 1 or number % 1:
        raise BadInput("maxTokens must be a whole number above 0")
    return int(number)


# Without slots, so that a node type can have a second attrs base.
@attrs.frozen(kw_only=True, slots=False)
class ModelAccess(Processor):
    """Which model a node calls, where, and with whose money."""

    provider: Interpolated | None = None
    model: Interpolated = attrs.field(converter=Interpolated)
    base_url: Interpolated | None = attrs.field(
        default=None,
        converter=optional(Interpolated),
        metadata=doc(
            "Default: the provider's own, or `http://localhost:11434` for Ollama. For `openai` it"
            " includes `/v1`. The [egress rules](calling-out.md#egress) apply"
        ),
    )
    api_key: Interpolated | None = attrs.field(
        default=None,
        converter=optional(Interpolated),
        repr=False,
        metadata=doc("Such as `decrypted:openai`. No SDK's environment variable is read")
        | {"kind": "SECRET"},
    )
    timeout: Interpolated = _USUAL_TIMEOUT
    budget: Budget = attrs.field(
        factory=Budget,
        metadata=doc(
            "`maxTokens` and `maxCost` for all the run's model calls, or for those with the same"
            " `agent`. With `hardStop`, a spent budget aborts the run"
        ),
    )
    _egress: EgressSettings = attrs.field(init=False, repr=False, eq=False, factory=EgressSettings)
    _guards: LlmSettings = attrs.field(init=False, repr=False, eq=False, factory=LlmSettings)

    def prepare(self, site: Site) -> None:
        object.__setattr__(self, "_egress", site.settings(EgressSettings))
        object.__setattr__(self, "_guards", site.settings(LlmSettings))
        site.check("timeout", self.timeout, lambda value: seconds_of("it", value))
        if self.model.value in (None, ""):
            site.refuse("model", "is required")
        if self.base_url:
            site.check(
                "baseUrl", self.base_url, lambda url: Destination.at(str(url), False, self._egress)
            )

    def prepare_chat(self, site: Site, provider: Interpolated) -> None:
        site.check("provider", provider, provider_named)
        known = PROVIDERS.get(str(provider.value).strip().lower())
        for sdk in [known.sdk] if known else sorted({each.sdk for each in PROVIDERS.values()}):
            site.require(sdk, extra="ai")
        if known and known is not OLLAMA and not (self.api_key or self.base_url):
            site.warn("apiKey", f"{known.name} needs one, and none is taken from the environment")

    async def endpoint(self, ctx: Context, provider: Provider) -> Endpoint:
        """Call this once the prompt is resolved, since that may have used a secret."""
        if self.base_url:
            destination = Destination.of(self.base_url, ctx, self._egress)
        else:
            is_chosen = bool(self.provider and self.provider.uses_message)
            destination = Destination.at(provider.usual_url, is_chosen, self._egress)
        model = required_text("model", self.model, ctx)
        key = key_of(self.api_key.resolve_text(ctx)) if self.api_key else None
        seconds = seconds_of("timeout", self.timeout.resolve(ctx))
        is_senders = self.api_key and self.api_key.is_lone and self.api_key.uses_message
        destination.refuse_secrets(ctx, credential=None if is_senders else key)
        channel = await provider.within(destination).channel(ctx)
        return Endpoint(channel=channel, model=model, key=key, seconds=seconds, mask=ctx.masked)

    async def chat_model(
        self, ctx: Context, prices: Prices | None = None, retries: int = 0
    ) -> ChatModel:
        assert self.provider is not None
        provider = provider_named(required_text("provider", self.provider, ctx))
        return ChatModel(
            provider=provider,
            endpoint=await self.endpoint(ctx, provider),
            guards=self._guards,
            meter=Meter(ctx, self.budget, prices),
            retries=retries,
        )


@attrs.frozen(kw_only=True, slots=False)
class ModelConfig(ModelAccess):
    """The base of a node type that talks to a chat model. Each call has its own timeout, so such
    a node needs no idle clock."""

    provider: Interpolated = attrs.field(converter=Interpolated, metadata=doc(PROVIDER_DOC))
    system: Interpolated | None = attrs.field(
        default=None, converter=optional(Interpolated), metadata=doc("The system prompt")
    )
    temperature: Interpolated | None = attrs.field(
        default=None, converter=optional(Interpolated), metadata={"kind": "NUMBER"}
    )
    max_tokens: Interpolated | None = attrs.field(
        default=None,
        converter=optional(Interpolated),
        metadata=doc("Of one reply. Default: the server's, or 4096 for `anthropic`")
        | {"kind": "NUMBER"},
    )
    timeout: Interpolated = attrs.field(
        default=_USUAL_TIMEOUT,
        converter=Interpolated,
        metadata=doc("Seconds for each request. A wait for the rate limit may take half as long")
        | {"kind": "NUMBER"},
    )
    retries: int = attrs.field(
        default=0,
        validator=ge(0),
        metadata=doc(
            "More requests after a failure that may pass, with waits that double from 0.5 s."
            " `Retry-After` is honoured; one over 60 s fails the attempt at once"
        ),
    )
    prices: Prices | None = attrs.field(
        default=None, metadata=doc("`input` and `output`, for a million tokens")
    )

    def prepare(self, site: Site) -> None:
        super().prepare(site)
        self.prepare_chat(site, self.provider)
        if self.temperature:
            site.check("temperature", self.temperature, _temperature)
        if self.max_tokens:
            site.check("maxTokens", self.max_tokens, _max_tokens)
        if self.budget.max_cost is not None and self.prices is None:
            site.refuse("budget.maxCost", "needs prices")

    async def ask(
        self,
        ctx: Context,
        turns: Sequence[Json],
        tools: Sequence[Json] = (),
        *,
        may_be_cut: bool = False,
        keep_malformed_calls: bool = False,
    ) -> Reply:
        """One guarded, budgeted and measured call, with `retries`. Raises one of `CALL_ERRORS`.

        A turn is `{role, content}`: an assistant's may have `actions`, and a tool's has
        `toolCallId` and may have `isError`. A tool is `{name, description, inputSchema}`.
        """
        prompt = Prompt(
            turns=read_list("the messages", turns, Turn),
            tools=read_list("the tools", tools, Tool),
            system=self.system.resolve_text(ctx) if self.system else None,
            temperature=_temperature(self.temperature and self.temperature.resolve(ctx)),
            max_tokens=_max_tokens(self.max_tokens and self.max_tokens.resolve(ctx)),
        )
        if not prompt.turns:
            raise BadInput("there is nothing to ask the model: no prompt and no messages")
        model = await self.chat_model(ctx, self.prices, self.retries)
        model = attrs.evolve(model, keeps_malformed_calls=keep_malformed_calls)
        return await model.ask(prompt, may_be_cut=may_be_cut)
