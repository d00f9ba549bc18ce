"""Accepting jobs."""

from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from surefoot._client import meta
from surefoot._client.options import OPTIONS, Job
from surefoot._client.policy import RetryFields
from surefoot._common import validation
from surefoot.errors import InvalidInput
from surefoot.web import bodies, content, problems
from surefoot.web.api import models
from surefoot.web.api.document import json_body, may_give
from surefoot.web.api.routing import answer, closed_router
from surefoot.web.caller import CALLER, Caller

router = closed_router("jobs")

KEY_HEADER = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "The same kind, tenant and key gives the first job again, for as long as that is kept.",
    "schema": {"type": "string", "minLength": 1, "maxLength": 16384},
}


@router.post(
    "/jobs",
    status_code=202,
    response_model=models.Accepted,
    response_description="The job is committed. `Location` says where to follow it.",
    responses=may_give(409, 413),
    openapi_extra={**json_body(models.Submission, required=True), "parameters": [KEY_HEADER]},
)
async def submit_job(request: Request) -> Response:
    caller: Caller = request.scope[CALLER]  # the busiest route spares itself the cost of a dependency
    job = await bodies.read_aside(await bodies.read_text(request), partial(_job, caller))
    job_id, state = await caller.service.submissions.enqueue(job)
    return answer({"id": job_id, "state": state}, 202, caller.url(f"/v1/jobs/{job_id}"))


def _job(caller: Caller, body: str) -> Job[Any]:
    given, payload = bodies.parse_as(models.Submission, body, "payload")
    caller.check_kind(given.kind)
    return checked_job(caller, given, payload, tenant=caller.access.tenant, key=key_of(caller.request))


def checked_job(caller: Caller, given: models.NewJob, payload: str | None, **options: Any) -> Job[Any]:
    """Of a kind that the caller may submit."""
    app = caller.service.app
    if payload and not payload.startswith("{"):
        raise problems.invalid("payload", "must be a JSON object")
    for name in given.model_fields_set & OPTIONS.keys():
        if (value := getattr(given, name)) not in (None, {}):
            if OPTIONS[name].http == "admins":
                caller.check_admin()
            options[name] = value
    if "retry" in options:
        options["retry"] = RetryFields(options["retry"].model_dump(exclude_none=True))
    if "meta" in options:
        with problems.blaming("meta"):
            content.checked(meta.encode(options["meta"]), caller.access, "meta")
    with problems.blaming("retry" if "retry" in options else "payload"):  # all else has been checked
        job = app.job(given.kind, **options)
    task = app.tasks.get(given.kind)
    job.payload = content.checked(payload or "{}", caller.access, "payload", task.arguments if task else None)
    return job


def key_of(request: Request) -> str | None:
    if (given := request.headers.get("idempotency-key")) is None:
        return None
    try:
        if key := validation.label("the key", given.encode("latin-1").decode()):
            return key
    except (UnicodeError, InvalidInput):
        pass
    raise problems.invalid("Idempotency-Key", "must be 1 byte to 16 KiB of UTF-8")
