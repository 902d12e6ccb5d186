"""Stored schedules."""

from yukta import NotFound, Session
from yukta_http.access import Role
from yukta_http.records.definitions import Schedule
from yukta_http.records.requests import ScheduleRequest
from yukta_http.routing import Routes

route = Routes("Schedules", "/api/sessions/{sessionId}/schedules")


@route("GET", Role.VIEWER, "Schedules retrieved")
async def list_schedules(session: Session) -> list[Schedule]:
    """The session's schedules."""
    return [Schedule.of(each) for each in await session.schedules()]


@route("GET /{scheduleId}", Role.VIEWER, "Schedule retrieved")
async def get_schedule(session: Session, schedule_id: str) -> Schedule:
    """One schedule, with its next tick and its last run."""
    for schedule in await session.schedules():
        if schedule.id == schedule_id:
            return Schedule.of(schedule)
    raise NotFound(f"Schedule not found: {schedule_id}")


@route("PUT /{scheduleId}", Role.ADMIN, "Schedule saved")
async def save_schedule(session: Session, schedule_id: str, body: ScheduleRequest) -> Schedule:
    """Add or update a schedule, which starts one run for each tick."""
    given = {name: getattr(body, name) for name in body.__struct_fields__ if name != "workflow_id"}
    options = {name: value for name, value in given.items() if value is not None}
    return Schedule.of(await session.schedule(body.workflow_id, id=schedule_id, **options))


@route("DELETE /{scheduleId}", Role.ADMIN, status=204)
async def delete_schedule(session: Session, schedule_id: str) -> None:
    """Remove a schedule. A run that it has started goes on."""
    await session.unschedule(schedule_id)
