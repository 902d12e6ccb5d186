"""One question to a chat model: guarded, paced, retried and paid for. It needs no run."""

import random
import uuid

import attrs
import msgspec
import trio

from yukta.plugin import BadInput, Json, RetryAfter, is_json
from yukta_plugins.models.conversation import Completion, Prompt, Reply, ToolCall, UnusableReply
from yukta_plugins.models.endpoint import Endpoint
from yukta_plugins.models.guards import LlmSettings
from yukta_plugins.models.meter import Meter
from yukta_plugins.models.providers import Provider
from yukta_plugins.outbound import failure_behind
from yukta_plugins.outbound.failures import RequestRefused, ServiceFailed
from yukta_plugins.outbound.libraries import imported

_FIRST_BACKOFF, _LONGEST_WAIT = 0.5, 60


class ReplyCut(BadInput):
    """The same limit would cut it again."""


@attrs.frozen(kw_only=True)
class ChatModel:
    provider: Provider
    endpoint: Endpoint
    guards: LlmSettings
    meter: Meter | None = None
    retries: int = 0
    keeps_malformed_calls: bool = False

    async def ask(self, prompt: Prompt, *, may_be_cut: bool = False) -> Reply:
        self.guards.check_input(prompt)
        failures = 0
        while True:
            await self._wait_for_turn()
            try:
                return await self._try(prompt, may_be_cut)
            except (ServiceFailed, RetryAfter, ConnectionError, TimeoutError) as error:
                asked = error.seconds if isinstance(error, RetryAfter) else 0
                # A long wait is for the node's policy, which holds no task meanwhile.
                if failures >= self.retries or asked > _LONGEST_WAIT:
                    raise
                backoff = _FIRST_BACKOFF * 2 ** min(failures, 6) * random.uniform(1, 1.25)
                if self.meter:
                    self.meter.note_retry(error, max(backoff, asked))
            await trio.sleep(max(backoff, asked))
            failures += 1

    async def _wait_for_turn(self) -> None:
        if pace := self.guards.paces.get(self.provider.name):
            if self.meter:
                self.meter.check()  # so that a call which will not be made takes nobody's turn
            await pace.wait(self.endpoint.seconds / 2)

    async def _try(self, prompt: Prompt, may_be_cut: bool) -> Reply:
        api = await imported(f"yukta_plugins.models.{self.provider.sdk}_api")
        endpoint, began = self.endpoint, trio.current_time()
        if self.meter:
            self.meter.check()
        with endpoint.request():
            try:
                outcome: bytes | Exception = await api.send(endpoint, prompt)
            except api.StatusError as error:
                told = error.response
                outcome = endpoint.failure(told.status_code, told.headers, told.content)
            except Exception as error:
                outcome = failure_behind(error, endpoint.name) or error
            if isinstance(outcome, Exception):
                raise outcome from None  # the SDK's own error quotes the reply, unmasked
        completion: Completion = endpoint.read(outcome, api.read)
        # A reply that is of no use has been paid for all the same.
        cost = self.meter.charge(self.provider.name, completion) if self.meter else 0
        actions = self._judge(completion, may_be_cut)
        return Reply(
            content=completion.text,
            actions=actions,
            input_tokens=completion.input_tokens or 0,
            output_tokens=completion.output_tokens or 0,
            cost=cost,
            has_usage=completion.has_usage,
            is_cut=completion.is_cut,
            model=endpoint.model,
            seconds=trio.current_time() - began,
        )

    def _judge(self, completion: Completion, may_be_cut: bool) -> list[ToolCall]:
        self.guards.check_output([completion.text, completion.refusal or ""])
        if completion.refusal:
            reason = self.endpoint.masked(completion.refusal)
            raise RequestRefused(f"the model refused to answer: {reason!r:.300}")
        has_text = bool(completion.text.strip())
        if completion.is_cut and (completion.calls or not (may_be_cut and has_text)):
            raise ReplyCut("the model's reply was cut off by maxTokens or by its context's size")
        if not (has_text or completion.calls):
            raise UnusableReply("the model's reply is empty")
        actions = [self._action(*call) for call in completion.calls]
        self.guards.check_output(action["arguments"] for action in actions)
        return actions

    def _action(self, tool: str, arguments: Json, id: str | None) -> ToolCall:
        if arguments in (None, ""):
            arguments = {}
        elif isinstance(arguments, str):
            arguments = parsed_or_text(arguments)
        id = id or f"call_{uuid.uuid4().hex}"
        if tool and isinstance(arguments, dict) and _fits(arguments):
            return {"tool": tool, "arguments": arguments, "id": id}
        if tool and self.keeps_malformed_calls:
            return {"tool": tool, "arguments": {}, "id": id, "malformed": True}
        name = self.endpoint.masked(tool)
        raise UnusableReply(f"the model's arguments for {name!r:.80} are not a JSON object")


def _fits(value: Json) -> bool:
    return is_json([[[value]]])  # as deep as an action's arguments lie in a payload


def parsed_or_text(text: str) -> Json:
    try:
        value = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return text
    return value if _fits(value) else text
