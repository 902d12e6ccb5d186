"""Asking a model what should happen to a run after an event."""

import contextlib
import logging
from collections.abc import AsyncIterator
from importlib.util import find_spec

from yukta import Invalid, Problem, events
from yukta.plugin import Action, BadInput, Command, Decision, SettingGroups
from yukta_plugins.decisions.cutting import cut
from yukta_plugins.decisions.judges import SYSTEMONE, ChatJudge, Judge, SystemOneJudge
from yukta_plugins.decisions.plane_settings import PlaneModel
from yukta_plugins.decisions.questions import Question
from yukta_plugins.models import LlmSettings
from yukta_plugins.models.chat import ChatModel
from yukta_plugins.models.conversation import as_text
from yukta_plugins.models.endpoint import Endpoint, key_of
from yukta_plugins.models.providers import PROVIDERS
from yukta_plugins.outbound import CALL_ERRORS, Destination, EgressSettings
from yukta_plugins.outbound.egress import TRANSPORT
from yukta_plugins.outbound.libraries import imported

_MAX_STATE_CHARS = 8000
_log = logging.getLogger("yukta")


def _described(event: events.Event) -> tuple[str, str]:
    """The event's run, and a sentence about it that has no payload."""
    match event:
        case events.NodeStatusChanged():
            pairs = ", ".join(f"{key}={as_text(value)}" for key, value in event.metadata.items())
            text = f"The node {event.node_id} of type {event.module} is now {event.status}."
            text += f" Its metadata: {pairs}" if pairs else ""
        case events.WorkflowStatusChanged():
            text = f"The run of the workflow {event.workflow_id} is now {event.status}."
            text += f" Its error: {event.error}" if event.error else ""
        case events.LogLine():
            text = f"The node {event.node_id} of type {event.module} logged: {event.line}"
        case _:
            assert isinstance(event, events.ControlOutcome)
            text = f"The command {event.command} was {'applied' if event.applied else 'rejected'}."
            text += f" The reason: {event.reason}" if event.reason else ""
    return event.execution_id, cut(text, _MAX_STATE_CHARS, "headTail")


class Advisor:
    """Raises `Invalid` for settings with which it could never get an answer."""

    def __init__(self, model: PlaneModel, prefix: str, settings: SettingGroups) -> None:
        self._model, self._guards = model, settings.of(LlmSettings)
        self._options = model.options(prefix)
        described = {name: option.description for name, option in self._options.items()}
        self._question = Question("choice", model.instructions, described)
        self.event_types: set[type[events.Event]] = {getattr(events, n) for n in model.events}
        self._judge: Judge | None = None
        self._is_failing = False
        is_chat = model.backend == "LLM"
        if is_chat and not model.provider:
            raise Invalid([Problem("is required with the backend LLM", f"{prefix}provider")])
        if not is_chat and model.provider not in (None, "ollama"):
            raise Invalid([Problem("needs the backend LLM", f"{prefix}provider")])
        self._provider = provider = PROVIDERS[str(model.provider)] if is_chat else SYSTEMONE
        if find_spec(provider.sdk) is None:
            text = f"needs {provider.sdk}: pip install 'yukta[ai]'"
            raise Invalid([Problem(text, f"{prefix}name")])
        key = "api-key"
        try:
            self._key, key = key_of(model.api_key), "base-url"
            url, egress = model.base_url or provider.usual_url, settings.of(EgressSettings)
            self._destination = provider.within(Destination.at(url, False, egress))
        except BadInput as error:
            raise Invalid([Problem(str(error), prefix + key)]) from None

    @contextlib.asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        transport = await imported(TRANSPORT)
        async with transport.open_pools(self._destination.settings) as pools:
            endpoint = Endpoint(
                channel=transport.Channel(pools, self._destination),
                model=str(self._model.name),
                key=self._key,
                seconds=self._model.timeout.total_seconds(),
            )
            if self._provider is SYSTEMONE:
                self._judge = SystemOneJudge(endpoint)
            else:
                chat = ChatModel(provider=self._provider, endpoint=endpoint, guards=self._guards)
                self._judge = ChatJudge(chat)
            yield

    async def decide(self, event: events.Event) -> Decision:
        """Only while it is `connected`."""
        assert self._judge is not None
        run, state = _described(event)
        try:
            answer = (await self._judge.ask(state, {"action": self._question}))["action"]
        except CALL_ERRORS as error:
            if not self._is_failing:  # once for an outage, not for each event
                _log.warning("The control plane's model %r fails: %r", self._model.name, error)
            self._is_failing = True
            return Decision(confidence=0, source="MODEL")
        self._is_failing = False
        choice, confidence = answer["choice"], answer["probability"]
        wanted = self._options[choice].command
        if wanted == "NONE" or confidence < self._model.min_probability:
            return Decision((), confidence, "MODEL")
        action = Action.PAUSE_WORKFLOW if wanted == "PAUSE" else Action.STOP_WORKFLOW
        reason = f"The model chose {choice!r}, with probability {confidence:.2f}"
        command = Command(action, run, mode="DRAIN" if wanted == "STOP" else None, reason=reason)
        return Decision([command], confidence, "MODEL")
