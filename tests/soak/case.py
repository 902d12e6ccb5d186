"""What a case can do with its runs. Each step holds across a kill, and checks what it is told."""

import contextlib
from collections import Counter

import trio

from tests.soak.client import Lost
from tests.soak.following import read_socket, read_stream
from tests.soak.plain import SESSION

_SOCKET_STATUS = {"SUCCESS": "completed"}


class Case:
    def __init__(self, client, tag, numbers, folder, nursery):
        self.client, self.tag, self.numbers = client, tag, numbers
        self._folder, self._nursery = folder, nursery
        self.runs = []
        self.effects = {}  # the least and most attempts at each (action, item)

    def expect(self, actions, items=(0,), times=1, at_most=None):
        for action in actions.split():
            self.effects |= {(action, item): (times, at_most or times) for item in items}

    def mend(self):
        (self._folder / "mended" / self.tag).touch()

    async def linger(self):
        """Mostly a moment, and at times long enough for a kill to find the run as it is."""
        await trio.sleep(self.numbers.uniform(0, 8 if self.numbers.random() < 0.15 else 0.3))

    async def start(self, workflow, paused=False, **fields):
        numbers, client = self.numbers, self.client
        session = "plain" if workflow in SESSION["workflows"] else "served"
        payload = {"tag": self.tag, "item": 0, "value": 0, "pause": numbers.choice((0, 0.02, 0.2))}
        if numbers.random() < 0.1:  # too large for the journal's spool
            payload["padding"] = "x" * 5000
        body = {"sessionId": session, "workflowId": workflow, "payload": payload | fields}
        path, headers = "/api/workflow/start", {"Idempotency-Key": self.tag}
        query = {"paused": str(paused).lower()}
        if numbers.random() < 0.15:
            client.counts["starts abandoned and repeated"] += 1
            with contextlib.suppress(Lost):
                async with client.connected(rudely=numbers.random() < 0.5) as connection:
                    await connection.send("POST", f"{path}?paused={query['paused']}", body, headers)
                    await trio.sleep(numbers.uniform(0, 0.01))
        if numbers.random() < 0.2:
            headers["Prefer"] = "wait=1"
        id = (await client.insist("POST", path, body, headers, **query))[0]["executionId"]
        if numbers.random() < 0.1:
            again = (await client.insist("POST", path, body, headers, **query))[0]["executionId"]
            assert again == id, f"one key started {id} and {again}"
        return self.adopt(session, id)

    def adopt(self, session, id):
        self.runs.append(run := Run(self, session, id))
        self.client.counts["runs"] += 1
        self._nursery.start_soon(run.follow)
        return run


class Run:
    def __init__(self, case, session, id):
        self._case, self._client, self._session, self.id = case, case.client, session, id
        self._path = f"/api/executions/{id}"
        self._feeds = f"/api/sessions/{session}/executions/{id}"
        self._commands, self._ended, self._events = 0, trio.Event(), []

    async def follow(self):
        numbers = self._case.numbers
        async with trio.open_nursery() as nursery:
            for reader in (self._follow_status, self._follow_log, self._follow_socket):
                if numbers.random() < 0.25:
                    nursery.start_soon(reader)
            self._events = await read_stream(self._client, f"{self._feeds}/results", numbers)
            stored = await self._client.get(f"{self._feeds}/results")
            assert stored["events"] == self._events, "the stored results are not the streamed ones"
            assert self._events[-1]["kind"] == "EXECUTION_END", "the results have no end"
            self._ended.set()

    async def _read_twice(self, path):
        followed = await read_stream(self._client, path, self._case.numbers)
        stored = await read_stream(self._client, path)
        for event in (*followed, *stored):
            event.pop("continuedAs", None)  # a retry may come between the two reads
        assert followed == stored, f"{path} changed: {_difference(followed, stored)}"
        return followed

    async def _follow_status(self):
        last = (await self._read_twice(f"{self._path}/status/stream"))[-1]["status"]
        assert last == await self.status(), f"the status stream ends at {last}"

    async def _follow_log(self):
        await self._read_twice(f"{self._feeds}/logs/entries")

    async def _follow_socket(self):
        told = await read_socket(self._client, self.id)
        status = await self.status()
        assert told == _SOCKET_STATUS.get(status, "failed"), f"the socket calls {status} {told}"

    async def status(self):
        """The final one."""
        await self._ended.wait()
        return self._events[-1]["status"]

    async def results(self, *statuses, node=None):
        status = await self.status()
        if status not in (statuses or ["SUCCESS"]):
            raise AssertionError(f"{self.id} ended {status}: {(await self.progress())['error']}")
        return _payloads(self._events, node)

    async def gives(self, wanted, *statuses, node=None, in_order=True):
        got = await self.results(*statuses, node=node)
        same = got == wanted if in_order else Counter(got) == Counter(wanted)
        assert same, f"{self.id} gave wrong results: {_difference(got, wanted)}"

    async def progress(self):
        return await self._client.get(self._path)

    async def so_far(self):
        return _payloads((await self._client.get(f"{self._feeds}/results"))["events"])

    async def settles_at(self, wanted):
        """Its results reach these, and go no further."""
        while len(await self.so_far()) < len(wanted):
            await trio.sleep(0.2)
        await self._case.linger()
        got = await self.so_far()
        assert got == wanted, f"{self.id} is not held where it must be: {_difference(got, wanted)}"

    async def approvals(self):
        return await self._client.get(
            f"/api/sessions/{self._session}/approvals", executionId=self.id
        )

    async def command(self, action, **query):
        """Applied exactly once: after a lost reply, the audit tells whether it was."""
        self._client.counts["commands"] += 1
        self._commands += 1
        while True:
            with contextlib.suppress(Lost):
                return (await self._client.once("POST", f"{self._path}/{action}", **query))[0]
            self._client.counts["replies lost to a kill"] += 1
            audit = await self._client.get("/api/control/audit", executionId=self.id, limit=500)
            assert len(audit) >= self._commands - 1, "an acknowledged command was forgotten"
            if len(audit) == self._commands:
                return None

    async def again(self, action):
        """The new run that a restart or a retry makes."""
        if reply := await self.command(action):
            return self._case.adopt(self._session, reply["executionId"])
        old = await self.progress()
        for run in await self._client.all_runs(
            workflowId=old["workflowId"], since=old["startTime"]
        ):
            id = run["executionId"]
            if (await self._client.get(f"/api/executions/{id}"))["restartOf"] == self.id:
                return self._case.adopt(self._session, id)
        raise AssertionError(f"{action} of {self.id} is in the audit, but made no run")


def _payloads(events, node=None):
    results = (event for event in events if event["kind"] == "RESULT")
    return [event["payload"] for event in results if node in (None, event["nodeId"])]


def _difference(got, wanted):
    same = (
        place for place, pair in enumerate(zip(got, wanted, strict=False)) if pair[0] != pair[1]
    )
    place = next(same, min(len(got), len(wanted)))
    return f"from item {place}, {got[place : place + 3]} and not {wanted[place : place + 3]}"
