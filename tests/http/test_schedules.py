"""Stored schedules, over REST."""

from tests.helpers import chain
from tests.http.replies import ZONED, accepted, has, refused
from tests.http.samples import outputs

ALL = "/api/sessions/test/schedules"
ONE = f"{ALL}/nightly"


async def test_a_schedule_is_added_updated_and_removed(api):
    await api.save(chain())
    nightly = {"workflowId": "flow", "cron": "0 3 * * *", "zone": "Asia/Kolkata", "missed": "all"}
    saved = accepted(await api.put(ONE, json=nightly), "Schedule saved")
    has(saved, id="nightly", every=None, overlap="skip", lastExecutionId=None, **nightly)
    assert ZONED.fullmatch(saved["nextTick"])
    assert accepted(await api.get(ONE), "Schedule retrieved") == saved
    assert accepted(await api.get(ALL), "Schedules retrieved") == [saved]

    await api.data("PUT", ONE, {"workflowId": "flow", "every": 0.02, "payload": {"n": 1}})
    ticked = await api.until(ONE, lambda schedule: schedule["lastExecutionId"])
    has(ticked, cron=None, every=0.02, zone="UTC")
    await api.finished(ticked["lastExecutionId"])
    assert await outputs(api, ticked["lastExecutionId"]) == [{"n": 1}]

    assert (await api.delete(ONE)).status_code == 204
    assert await api.data("GET", ALL) == []
    refused(await api.get(ONE), 404)
    refused(await api.delete(ONE), 404)


async def test_a_bad_schedule_is_refused(api):
    await api.save(chain())
    for fields in [
        {},
        {"cron": "* * * * *", "every": 5},
        {"cron": "often"},
        {"cron": "0 0 30 2 *"},
        *({"every": value} for value in (0, -1, 1e299, 10**400, "5", True)),
        *({"every": 5, "zone": zone} for zone in ("Mars/Base", "../x", "", "Asia", "x" * 5000)),
        {"every": 5, "overlap": "never"},
    ]:
        refused(await api.put(ONE, json={"workflowId": "flow"} | fields), 400)
    refused(await api.put(ONE, json={"workflowId": "nope", "every": 5}), 404)
    assert await api.data("GET", ALL) == []
