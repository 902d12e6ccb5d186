"""This engine among the others: its lease, taking over from those that are gone, being deposed."""

import contextlib
import logging
from typing import TYPE_CHECKING, Any

import trio

from yukta.cluster.elsewhere import Elsewhere
from yukta.cluster.handover import Handover
from yukta.cluster.mail import Gone, Mail
from yukta.cluster.relay import Relay
from yukta.control import changes
from yukta.errors import Invalid, Unavailable, YuktaError, sole_exception
from yukta.journal import Member, Sharing, SharingSettings
from yukta.journal.store import OUTAGE_PAUSE
from yukta.values import Json

if TYPE_CHECKING:
    from yukta.runtime.runtime import Runtime

_LONGEST_LOOK = 1
_WARY_SECONDS = 1.5  # after an outage, in which nobody could renew a lease
_SPREAD_SECONDS = 2  # for which a change waits for an engine that does not answer
_log = logging.getLogger("yukta")


def cluster_of(runtime: "Runtime") -> "Cluster | None":
    sharing: Sharing | None = getattr(runtime.store, "sharing", None)
    # Workers and `yukta validate` work in memory, and may read the servers' settings.
    wants_leader = runtime.groups.of(SharingSettings).mode and runtime.store.durable
    if wants_leader and not (sharing and sharing.can_lead):
        raise Invalid("yukta.ha.mode=postgres needs a PostgreSQL store")
    return None if sharing is None else Cluster(runtime, sharing)


class Cluster:
    def __init__(self, runtime: "Runtime", sharing: Sharing) -> None:
        self._runtime, self.sharing = runtime, sharing
        settings = runtime.groups.of(SharingSettings)
        self._lease, self.has_leader = settings.lease.total_seconds(), settings.mode is not None
        self.others: dict[str, Member] = {}
        self.is_active = False
        """Whether it may own runs. A standby may not, nor an engine that has just been deposed."""
        self.mail = Mail(runtime, sharing)
        self.elsewhere = Elsewhere(runtime, self)
        self.handover = Handover(runtime, self)
        self.relay = Relay(runtime, self)
        self._looking, self._adopting = trio.Lock(), trio.Lock()
        self._has_joined = self._is_stale = self._may_have_offers = False
        self._wary_until = 0.0

    async def join(self) -> None:
        await self.look()
        await changes.catch_up(self._runtime)
        self._has_joined = True
        self._runtime.spawn(self._keep_looking)

    async def keep_lease(self) -> None:
        while True:
            await trio.sleep(self._lease / 3)
            while not await self._tried(self.sharing.renew):
                await trio.sleep(OUTAGE_PAUSE)

    async def _keep_looking(self) -> None:
        while True:
            state = {"alone": not self.others, "expectant": self.mail.is_expectant}
            await self.sharing.wait(min(_LONGEST_LOOK, self._lease / 3), **state)
            while not await self._tried(self.look):
                await trio.sleep(OUTAGE_PAUSE)

    async def _tried(self, step: Any) -> bool:
        try:
            await step()
        except YuktaError as error:
            if trio.current_time() > self._wary_until and not self._runtime.closed:
                _log.warning("This engine cannot reach the others: %s", error)
            self._wary_until = trio.current_time() + _WARY_SECONDS
            return False
        return True

    async def look(self) -> None:
        """Catch up with the roll, then with the letters."""
        async with self._looking:
            me, asked = self.sharing.engine_id, list(self.mail.questions)
            began = trio.current_time()
            members = {each.id: each for each in await self.sharing.roll()}
            if (
                self._has_joined and trio.current_time() - began > self._lease / 3
            ):  # as in an outage
                self._wary_until = trio.current_time() + _WARY_SECONDS
            if me not in members:  # a commit finds out for sure, and a later one enrols it again
                assert self._runtime.committer is not None
                self._runtime.committer.write_something()
                await self._runtime.committed(patient=False)
                raise Unavailable("it is not on the store's roll")
            del members[me]
            if self._should_take_over(members) and await self._take_over(me):
                members = {each.id: each for each in await self.sharing.roll() if each.id != me}
            await self._note(members)
            if self._may_have_offers:
                await self.adopt()
            if members or asked:
                self.mail.receive(await self.sharing.letters())
                self.mail.give_up(asked, members)

    def _should_take_over(self, members: dict[str, Member]) -> bool:
        gone = any(each.is_gone for each in members.values())
        if self._runtime.closing or (gone and trio.current_time() < self._wary_until):
            return False
        led = self.has_leader and any(m.leads and not m.is_gone for m in members.values())
        return not led and (gone or not self.is_active)

    async def _take_over(self, me: str) -> bool:
        self._may_have_offers = True  # even if the answer is lost
        gone = await self.sharing.take_over(lead=self.has_leader)
        if gone is None or me != self.sharing.engine_id:
            return False
        if gone:
            _log.info("This engine takes over from %s", ", ".join(map(repr, gone)))
        self._is_stale |= bool(gone) or not self.is_active
        self.is_active = True
        return True

    async def _note(self, members: dict[str, Member]) -> None:
        before, self.others = self.others, members
        if before.keys() != members.keys():
            self.relay.roll_changed(members.keys() - before.keys())
        # An engine may have died between a change and telling of it.
        if self._is_stale or before.keys() - members.keys():
            self._is_stale = False
            if self._has_joined:
                self._runtime.spawn(changes.catch_up, self._runtime)

    async def adopt(self) -> None:
        """Take up the runs that have been offered to this engine."""
        async with self._adopting:
            self._may_have_offers = True
            if self.is_active and not self._runtime.closing:
                await self._runtime.recovery.load()
                self._runtime.recovery.resume_ready()
                self.handover.offer_soon()
            self._may_have_offers = False

    def check_active(self) -> None:
        if not self.is_active:
            if self.has_leader:
                raise Unavailable("this engine stands by; the active one starts runs", "standby")
            raise Unavailable("this engine has lost its place in the store, and is rejoining")

    def depose(self, error: Unavailable) -> None:
        """All that it has not stored is void, and its runs are another engine's."""
        runtime = self._runtime
        _log.error("This engine gives up its %d runs: %s", len(runtime.live), error)
        self.is_active, self._is_stale, self.others = False, True, {}
        self.elsewhere.give_up(list(runtime.live.values()))
        runtime.locks.void()
        self.mail.fail_all(Unavailable(str(error)))
        self.relay.roll_changed(())

    async def ask_all(self, errand: str, *arguments: Any) -> list[Json]:
        """The answers of the others. One that has died holds this up until it is struck off."""

        async def ask(id: str) -> None:
            try:
                answers.append(await self.mail.ask(id, errand, *arguments))
            except (Gone, YuktaError) as error:
                failures.append(error)
                nursery.cancel_scope.cancel()

        while True:
            answers, failures = list[Json](), list[Exception]()
            await self.look()
            with sole_exception():
                async with trio.open_nursery() as nursery:
                    for id in self.others:
                        nursery.start_soon(ask, id)
            if not failures:
                return answers
            if not isinstance(failures[0], Gone):
                raise failures[0]

    async def spread(self, errand: str, *arguments: Any) -> None:
        """Let the others know of a change. One that does not answer soon finds it later."""

        async def tell_all() -> None:
            while True:
                with contextlib.suppress(Unavailable, Invalid):
                    await self.ask_all(errand, *arguments)
                    return done.set()
                await trio.sleep(OUTAGE_PAUSE)

        done = trio.Event()
        self._runtime.spawn(tell_all)
        with trio.move_on_after(_SPREAD_SECONDS):
            await done.wait()
