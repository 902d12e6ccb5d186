"""The node type `SESSION_MEMORY`."""

from datetime import timedelta
from typing import Literal

import attrs
from attrs.validators import ge, gt

from yukta.expressions import Interpolated
from yukta.plugin import BadInput, Context, Json, Message, Processor, Site, doc, setting

_ID, _USER_TURN, _MAX_TURNS = "sessionId", "sessionUserTurn", "sessionMaxTurns"
_LOADED_ID, _REPLY = Interpolated("${metadata.sessionId}"), Interpolated("${payload.content}")
_LONGEST_ID, _USUAL_TURNS = 512, 20


@attrs.frozen(kw_only=True)
class ChatMemorySettings:
    ttl: timedelta = attrs.field(
        default=timedelta(0),
        validator=ge(timedelta(0)),
        metadata=setting(
            "yukta.session-memory.ttl",
            "A conversation is removed after this long without use; `0` keeps all. A new value"
            " holds from a conversation's next use",
        ),
    )


@attrs.frozen(kw_only=True)
class SessionMemory(Processor):
    """Keeps the turns of conversations, for each workflow of each session.

    `load` adds `history`, a list of `{"role", "content"}` without the present turn, to the payload,
    which becomes `{"input": ...}` if it is not an object. It sets the metadata `sessionId` and
    `sessionUserTurn`. `append` stores that turn and the reply, so a question that got no reply is
    not remembered. Nor is a blank turn, which models refuse. A write commits with the node's
    outcome, so a crash never stores a turn twice.
    """

    type_name = "SESSION_MEMORY"
    placeable = False

    mode: Literal["load", "append", "delete"] = attrs.field(
        metadata=doc("`append` and `delete` pass the message on unchanged")
    )
    session_id: Interpolated | None = attrs.field(
        default=None,
        converter=attrs.converters.optional(Interpolated),
        metadata=doc("The conversation's id. Only `append` has a default: the one that was loaded"),
    )
    message: Interpolated | None = attrs.field(
        default=None,
        converter=attrs.converters.optional(Interpolated),
        metadata=doc("The user's turn, which `load` needs"),
    )
    assistant: Interpolated = attrs.field(
        default=_REPLY, converter=Interpolated, metadata=doc("The reply, for `append`")
    )
    max_turns: int | None = attrs.field(
        default=None,
        validator=attrs.validators.optional(gt(0)),
        metadata=doc(
            "The newest turns to keep and to load. A question and its answer are two, and are"
            f" dropped together. Default: {_USUAL_TURNS}, or for `append` a larger number that"
            " `load` has put in the metadata `sessionMaxTurns`"
        ),
    )
    _ttl: float | None = attrs.field(init=False, default=None, repr=False, eq=False)

    def prepare(self, site: Site) -> None:
        ttl = site.settings(ChatMemorySettings).ttl.total_seconds()
        object.__setattr__(self, "_ttl", ttl or None)
        if self.session_id is None and self.mode != "append":
            site.refuse("sessionId", f"is required in the mode {self.mode}")
        if self.message is None and self.mode == "load":
            site.refuse("message", "is required in the mode load")

    async def process(self, message: Message, ctx: Context) -> Message:
        conversation = self._conversation(ctx)
        at = f"chat:{ctx.workflow_id}", conversation
        data = await ctx.session_data()
        if self.mode == "delete":
            data.put(*at, None)
            return message
        turns = await data.get(*at) or []
        if self.mode == "append":
            asked = message.metadata.get(_USER_TURN)
            said = [{"role": "user", "content": asked}] if isinstance(asked, str) else []
            said.append({"role": "assistant", "content": _text("assistant", self.assistant, ctx)})
            said = [turn for turn in said if turn["content"].strip()]
            loaded = message.metadata.get(_MAX_TURNS)
            most = self.max_turns or max(_USUAL_TURNS, loaded if type(loaded) is int else 0)
            data.put(*at, _newest([*turns, *said], most), ttl=self._ttl)
            return message
        assert self.message is not None
        if turns and self._ttl:  # or it could expire while the model is answering
            data.put(*at, turns, ttl=self._ttl)
        given = message.payload if isinstance(message.payload, dict) else {"input": message.payload}
        labels: Json = {_ID: conversation, _USER_TURN: _text("message", self.message, ctx)}
        if (most := self.max_turns or _USUAL_TURNS) > _USUAL_TURNS:
            labels[_MAX_TURNS] = most
        history = _newest(turns, most)
        return message.replace(given | {"history": history}, metadata=message.metadata | labels)

    def _conversation(self, ctx: Context) -> str:
        written = self.session_id or _LOADED_ID
        # With a part missing, as in `user-${payload.id}`, strangers would share a conversation.
        if not (pieces := written.pieces(ctx)) or not all(piece.text for piece in pieces):
            raise BadInput(f"sessionId, {written.value}, resolved to nothing, or a part of it did")
        if len(conversation := _text("sessionId", written, ctx)) > _LONGEST_ID:
            raise BadInput(f"sessionId is longer than {_LONGEST_ID} characters")
        return conversation


def _newest(turns: list[Json], most: int) -> list[Json]:
    """Without an answer whose question is cut off."""
    start = max(len(turns) - most, 0)
    return turns[start + (start > 0 and turns[start]["role"] == "assistant") :]


def _text(name: str, value: Interpolated, ctx: Context) -> str:
    """It is masked, as it is going to be stored."""
    if (text := value.resolve_text(ctx)) is None:
        raise BadInput(f"{name}, {value.value}, resolved to nothing")
    return ctx.masked(text) if ctx.used_secret else text
