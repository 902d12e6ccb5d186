"""Asking another engine to run an errand, by letters that go through the store.

A letter is discarded no later than its errand's effects are stored. So one that is still there
when its recipient has been struck off had no effect, and can go to another engine.
"""

import inspect
import itertools
import logging
from collections.abc import Callable, Collection, Sequence
from time import monotonic
from typing import TYPE_CHECKING, Any

import attrs
import msgspec
import trio

from yukta import errors
from yukta.errors import Unavailable, YuktaError
from yukta.journal import Letter, Sharing
from yukta.values import Json, decode

if TYPE_CHECKING:
    from yukta.runtime.runtime import Runtime

_EXPECTANT_SECONDS = 1
_log = logging.getLogger("yukta")


class Gone(Exception):
    """The recipient was struck off before it answered."""

    def __init__(self, may_have_acted: bool) -> None:
        self.may_have_acted = may_have_acted


@attrs.define
class _Question:
    recipient: str
    over: trio.Event = attrs.Factory(trio.Event)
    reply: dict[str, Json] | None = None


def _told(error: YuktaError) -> dict[str, Json]:
    return {"error": type(error).__name__, "arguments": [str(error), *_reason_of(error)]}


def _reason_of(error: YuktaError) -> list[str]:
    return [error.reason] if isinstance(error, Unavailable | errors.OverLimit) else []


class Mail:
    def __init__(self, runtime: "Runtime", sharing: Sharing) -> None:
        self._runtime, self._sharing = runtime, sharing
        self.errands: dict[str, Callable[..., Any]] = {}
        self.questions: dict[str, _Question] = {}
        self._serial, self._last_use = itertools.count(), 0.0
        self._taken: set[str] = set()  # and perhaps not yet discarded

    @property
    def is_expectant(self) -> bool:
        return monotonic() < self._last_use + _EXPECTANT_SECONDS

    def _post(self, asker: str | None, recipient: str, content: dict[str, Json]) -> str:
        me = self._sharing.engine_id
        id = f"{me}-{next(self._serial):012x}"
        self._sharing.post(Letter(id, asker or me, recipient, msgspec.json.encode(content)))
        self._last_use = monotonic()
        self._runtime.commit_soon()
        return id

    def tell(self, recipient: str, errand: str, *arguments: Any) -> None:
        """With no answer. Errands that are plain functions run in the order of their letters."""
        content = {"errand": errand, "arguments": arguments, "answer": False}
        self._post(recipient, recipient, content)  # so that it goes when its recipient does

    async def ask(self, recipient: str, errand: str, *arguments: Any) -> Json:
        """Raises `Gone`, or the error that the errand raised."""
        self._runtime.check_open()
        id = self._post(None, recipient, {"errand": errand, "arguments": arguments, "answer": True})
        question = self.questions[id] = _Question(recipient)
        try:
            await self._runtime.committed(patient=False)
            await question.over.wait()
        except BaseException:
            self._sharing.discard(id)
            self._runtime.commit_soon()
            raise
        finally:
            del self.questions[id]
        if (reply := question.reply) is None:
            raise Gone(may_have_acted=not await self._sharing.withdraw(id))
        if "error" in reply:
            raise getattr(errors, reply["error"], Unavailable)(*reply["arguments"])
        return reply["value"]

    def give_up(self, ids: Collection[str], still_there: Collection[str]) -> None:
        for id in ids:
            if (question := self.questions.get(id)) and question.recipient not in still_there:
                question.over.set()

    def fail_all(self, error: Unavailable) -> None:
        for question in self.questions.values():
            question.reply = question.reply or _told(error)
            question.over.set()

    def receive(self, letters: Sequence[Letter]) -> None:
        before, self._taken = self._taken, {letter.id for letter in letters}
        for letter in letters:
            if letter.id not in before and letter.recipient == self._sharing.engine_id:
                self._last_use = monotonic()
                self._sharing.discard(letter.id)
                self._runtime.commit_soon()
                self._open(letter, decode(letter.data))

    def _open(self, letter: Letter, content: dict[str, Json]) -> None:
        if "to" in content:
            if (question := self.questions.get(content["to"])) is not None:
                question.reply = content
                question.over.set()
        elif content["answer"] or inspect.iscoroutinefunction(self.errands.get(content["errand"])):
            self._runtime.spawn(self._serve, letter, content)
        else:
            try:
                self.errands[content["errand"]](*content["arguments"])
            except Exception:  # it may be from a newer release
                _log.exception("A letter from another engine was not understood")

    async def _serve(self, letter: Letter, content: dict[str, Json]) -> None:
        try:
            value = self.errands[content["errand"]](*content["arguments"])
            reply = {"value": await value if inspect.isawaitable(value) else value}
        except YuktaError as error:
            reply = _told(error)
        except Exception:
            _log.exception("An errand for another engine failed")
            reply = _told(Unavailable("another engine failed at this; its log says why"))
        if content["answer"] and not self._runtime.closed:
            self._post(letter.asker, letter.asker, reply | {"to": letter.id})
