"""A job's events, as server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Header, Query
from starlette.responses import Response, StreamingResponse

from surefoot._admin.verbatim import to_json
from surefoot._common.records import Event
from surefoot._db import jobs
from surefoot._db.search import Summary
from surefoot._states import State
from surefoot.web.api.document import may_give
from surefoot.web.api.routing import JobId, closed_router
from surefoot.web.caller import Caller, Known
from surefoot.web.requests import ID, report

router = closed_router("jobs")

_KEEP_ALIVE = 15.0  # seconds, well within what proxies allow an idle connection
_POSITION: dict[str, Any] = {"ge": 0, "le": 2**57, "description": "Go on after the event with this id."}
_EVENT = {
    "type": "object",
    "properties": {
        "id": {"type": "string"},
        "event": {"enum": ["state", "progress", "problem"]},
        "data": {"type": "string", "contentMediaType": "application/json"},
    },
}


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


@router.get(
    "/jobs/{id}/events",
    response_class=EventStream,
    responses={
        200: {
            "description": "`state` and `progress` events until the job ends, or a last `problem` event.",
            "content": {EventStream.media_type: {"schema": _EVENT}},
        },
        204: {"description": "The job has ended, and there is nothing after that event."},
        **may_give(404),
    },
)
async def follow_job(
    caller: Known,
    id: JobId,
    after: Annotated[int, Query(**_POSITION)] = 0,
    last_event_id: Annotated[int, Header(alias="Last-Event-ID", **_POSITION)] = 0,
) -> Response:
    job, position = await caller.reach(id), last_event_id or after
    if State(job.state).ended and position and not (await jobs.events(caller.service.pool, str(job.id), position))[0]:
        return Response(status_code=204)  # which tells a browser to stop reconnecting
    return EventStream(_stream(caller, job, position), headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"})


async def _stream(caller: Caller, job: Summary, position: int) -> AsyncIterator[str]:
    events = caller.service.handle(str(job.id)).aevents(position)
    try:
        while True:
            coming = asyncio.ensure_future(anext(events, None))
            try:
                await asyncio.sleep(0)  # an event that was read with the last one needs no check of its own
                is_here = coming.done()
                while not (is_here or await caller.outwait(job, coming, _KEEP_ALIVE)):
                    if caller.service.is_closing:
                        return
                    yield ":\n\n"
            finally:
                coming.cancel()
            if (event := coming.result()) is None:
                return
            yield _frame(event, caller.access.admin)
    except Exception as error:
        scope = caller.request.scope
        yield f"event: problem\ndata: {to_json(report(scope, error).document(scope[ID]))}\n\n"


def _frame(event: Event, with_error: bool) -> str:
    fields = "at", "state", "attempt", "progress", "error_code", *(["error"] if with_error else [])
    fields += ("waiting_for",) if event.waiting_for else ()
    data = to_json({name: getattr(event, name) for name in fields})
    return f"id: {event.position}\nevent: {'progress' if event.progress else 'state'}\ndata: {data}\n\n"
