import pytest
import trio

import yukta
from tests.helpers import chain, node, start
from yukta import events
from yukta.plugin import Action, Command, ControlPlane, Decision, Supervisor

WAITING = chain(node("ask", "WAIT_FOR_SIGNAL", signal="ok"))


def hosting(*supervisors, **settings):
    class Plugin:
        @yukta.hookimpl
        def yukta_supervisors(self):
            return supervisors

    return yukta.open_engine(":memory:", plugins=[Plugin()], settings=settings)


class Reviewer(Supervisor):
    def __init__(self, id, order, verdict, asked=None):
        self.id, self.order, self.verdict, self.asked = (
            id,
            order,
            verdict,
            [] if asked is None else asked,
        )

    async def review(self, command):
        self.asked.append(self.id)
        return await self.verdict(command)


async def allow(_):
    return None


async def no_pauses(command):
    return "not on Fridays" if command.action is Action.PAUSE_WORKFLOW else None


async def test_reviewers_are_asked_in_order_until_one_denies():
    asked = []
    reviewers = [Reviewer("c", 3, allow, asked), Reviewer("b", 2, no_pauses, asked)]
    async with hosting(*reviewers, Reviewer("z", 1, allow, asked)) as engine:
        run = await start(engine, WAITING)
        with pytest.raises(yukta.Vetoed, match="not on Fridays"):
            await run.pause(by="ops")
        assert (asked, (await run.progress()).paused) == (["z", "b"], False)
        [entry] = await engine.audit()
        assert (entry.command, entry.actor, entry.applied) == ("PauseWorkflowCommand", "ops", False)
        assert [each.id for each in engine.supervisors()] == ["z", "b", "c"]


async def broken(_):
    raise RuntimeError("its own secret business")


async def hanging(_):
    await trio.sleep_forever()


@pytest.mark.parametrize("verdict", [broken, hanging])
async def test_a_broken_or_slow_reviewer_denies_everything_but_stops(autojump_clock, verdict):
    async with hosting(Reviewer("r", 0, verdict)) as engine:
        run = await start(engine, WAITING)
        with pytest.raises(yukta.Vetoed, match=r"^the review by r (failed|did not answer in 5 s)$"):
            await run.node("ask").signal("ok", "approve")
        await run.stop()
        assert await run.wait() == "STOPPED"


async def test_commands_apply_in_the_order_sent_however_long_their_reviews_take(autojump_clock):
    async def slow_on_pauses(command):
        await trio.sleep(3 if command.action is Action.PAUSE_WORKFLOW else 0)

    async with hosting(Reviewer("r", 0, slow_on_pauses)) as engine:
        run = await start(engine, WAITING)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(run.pause)
            await trio.sleep(1)
            await run.resume()
        assert (await run.progress()).control_state == "RESUMED"


class Pauser(ControlPlane):
    id = "pauser"
    event_types = (events.ApprovalOpened, events.ControlOutcome)

    def __init__(self):
        self.outcomes = []

    async def decide(self, event):
        if isinstance(event, events.ControlOutcome):
            self.outcomes.append(event.actor)
            raise KeyError
        pause = Command(Action.PAUSE_WORKFLOW, event.execution_id)
        return Decision(
            [Command(Action.PAUSE_NODE, event.execution_id, "nope"), pause, pause, pause]
        )


@pytest.mark.parametrize(
    ("dry_run", "counts", "reasons"),
    [(False, (2, 1, 0, 1), [None, None]), (True, (0, 0, 3, 1), ["dry-run", "dry-run"])],
)
async def test_a_supervisors_commands_are_limited_counted_and_audited(
    autojump_clock, dry_run, counts, reasons
):
    settings = {"yukta.supervisor.max-commands-per-second": 3, "yukta.supervisor.dry-run": dry_run}
    async with hosting(pauser := Pauser(), **settings) as engine:
        run = await start(engine, WAITING)
        await trio.sleep(1)
        [status] = engine.supervisors()
        assert (status.applied, status.rejected, status.recorded, status.rate_limited) == counts
        assert (status.kind, (await run.progress()).paused) == ("CONTROL_PLANE", not dry_run)
        audit = await engine.audit(run, limit=3)
        assert [entry.reason for entry in audit] == ["rate limit exceeded", *reasons]
        assert {entry.actor for entry in audit} == {"pauser"}
        await run.resume(by="ops")
        await run.resume(by="ops")
        await trio.sleep(1)
        assert (pauser.outcomes, engine.supervisors()[0].restarts) == (["ops", "ops"], 0)


async def test_a_dry_run_records_a_veto_without_enforcing_it():
    async with hosting(Reviewer("r", 0, no_pauses), **{"yukta.supervisor.dry-run": True}) as engine:
        await (await start(engine, WAITING)).pause()
        assert [entry.applied for entry in await engine.audit()] == [True, False]


async def test_a_supervisor_that_crashes_is_restarted_ever_more_slowly(autojump_clock):
    starts = []

    class Crasher(Supervisor):
        id = "crasher"

        async def watch(self, feed, send):
            starts.append(trio.current_time())
            raise RuntimeError

    async with hosting(Crasher()):
        await trio.sleep(200)
    assert starts == [0, 1, 3, 7, 15, 31, 63, 123, 183]


async def test_two_supervisors_with_one_id_stop_the_start():
    with pytest.raises(yukta.Invalid, match="two supervisors"):
        async with hosting(Pauser(), Pauser()):
            pass


async def test_a_stop_does_not_wait_out_every_slow_review_ahead_of_it(autojump_clock):
    async def refused(run):
        with pytest.raises(yukta.Vetoed):
            await run.pause()

    async with hosting(Reviewer("r", 0, hanging)) as engine, trio.open_nursery() as nursery:
        run = await start(engine, WAITING)
        for _ in range(10):
            nursery.start_soon(refused, run)
        await trio.sleep(1)
        await run.stop("KILL")
        assert trio.current_time() == pytest.approx(1 + 5 + 5)
