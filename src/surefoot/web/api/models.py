"""The shapes of requests and answers. Those of answers serve only the OpenAPI document."""

from datetime import datetime
from functools import partial
from typing import Annotated, Any, Literal
from uuid import UUID

import pydantic
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, StrictBool, ValidationInfo, field_validator

from surefoot._client.options import INSTANT, META, OPTIONS, PERIOD, RETRY, SECONDS, Form
from surefoot._common import validation
from surefoot._states import State

_Seconds = Annotated[float, Field(strict=True, le=900 * 365 * 86400)]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class RetryPolicy(_Body):
    """The fields that are left out stay the task's."""

    attempts: Annotated[int, Field(strict=True, ge=1, lt=2**31)] | None = None
    delay: Annotated[_Seconds, Field(ge=0)] | None = None
    factor: Annotated[float, Field(strict=True, ge=1, le=1000)] | None = None
    max_delay: Annotated[_Seconds, Field(ge=0)] | None = None


class NewJob(_Body):
    kind: str = Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")
    payload: dict[str, Any] = Field({}, description="The task's arguments by name. At most 1 MiB.")


_TYPES: dict[Form, Any] = {
    SECONDS: Annotated[_Seconds, Field(ge=0)],
    PERIOD: Annotated[_Seconds, Field(ge=0.001)],
    INSTANT: AwareDatetime,
    RETRY: RetryPolicy,
    META: dict[str, Any],
}


def _with_job_options(*, of_schedule: bool) -> Any:
    fields: dict[str, Any] = {}
    for name, (form, text, http, in_schedules) in OPTIONS.items():
        if http != "nobody" and (in_schedules or not of_schedule):
            plain = Annotated[form.type, Field(strict=True), pydantic.AfterValidator(partial(form.check, "it"))]  # type: ignore[name-defined]
            description = f"{text} For admins only." if http == "admins" else text
            fields[name] = _TYPES.get(form, plain) | None, Field(None, description=description)
    return pydantic.create_model("NewJob", __base__=NewJob, **fields)


class NewSchedule(_with_job_options(of_schedule=True)):  # type: ignore[misc]
    cron: str | None = Field(None, max_length=1000, description="Such as `0 2 * * *`. Give this or `every`.")
    every: _Seconds | None = Field(None, description="An interval in seconds.")
    tz: str = Field("UTC", max_length=200, description="The IANA time zone of `cron`.")


class Submission(_with_job_options(of_schedule=False)):  # type: ignore[misc]
    @field_validator("run_at")
    @classmethod
    def _check_start(cls, run_at: datetime | None, others: ValidationInfo) -> datetime | None:
        if run_at is not None:
            validation.instant("it", run_at)
            if others.data.get("delay") is not None:
                raise ValueError("give this or delay, not both")
        return run_at


class Retry(_Body):
    force: StrictBool = Field(False, description="Also retry an uncertain job, whose effect may then repeat.")
    from_step: str | None = Field(
        None,
        min_length=1,
        max_length=200,
        pattern=r"^[^\x00-\x1f\x7f]*$",
        description="First forget this durable call and all later ones. Forgetting a `once` needs `force`.",
    )


class Resolution(_Body):
    verdict: Literal["succeeded", "failed"]
    result: Any = Field(None, description="The job's result, or the value of its `once` call.")


class Accepted(BaseModel):
    id: UUID
    state: State


class Progress(BaseModel):
    done: float
    total: float | None
    message: str | None


class WaitingFor(BaseModel):
    signals: list[str]
    limits: list[str]
    until: datetime | None
    children: int = Field(description="How many have not ended.")


class Summary(BaseModel):
    id: UUID
    kind: str
    queue: str
    tenant: str | None
    parent_id: UUID | None
    state: State
    reason: str | None = Field(description="What a queued or waiting job waits for.")
    attempts: int
    error_code: str | None
    created_at: datetime
    run_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    sealed: bool = Field(description="Its content is encrypted, and left out unless the server has the key.")
    erased: bool = Field(description="Its content is gone, since its task's `keep_content` has passed.")
    etag: str = Field(description="Send it as `If-Match` to act on the job only if it has not changed since.")


class RunLog(BaseModel):
    attempt: int
    omitted: int = Field(description="How many lines came before these.")
    lines: list[str]


class Job(Summary):
    progress: Progress | None
    waiting_for: WaitingFor | None
    result: Any = None
    payload: Any = Field(None, description="For admins only.")
    meta: dict[str, Any] | None = Field(None, description="For admins only.")
    error: str | None = Field(None, description="For admins only.")
    logs: list[RunLog] = Field([], description="For admins only: what a task with `capture_logs` has logged.")


class Page(BaseModel):
    jobs: list[Summary]
    next_cursor: UUID | None = Field(description="Unless this is null there may be more, even after a short page.")


class Schedule(BaseModel):
    name: str
    tenant: str | None
    kind: str
    expression: str | None
    every: float | None
    tz: str
    paused: bool
    in_code: bool = Field(description="The app's code declares it, so it cannot be replaced or deleted.")
    fired_at: datetime | None
    next_at: datetime | None
    overdue: bool = Field(description="A tick has waited more than five seconds for a worker.")
    error: str | None = Field(description="Why a worker could not fire it.")


class SchedulePage(BaseModel):
    schedules: list[Schedule]
    next_cursor: str | None


class Queue(BaseModel):
    queue: str
    paused: bool


class File(BaseModel):
    path: str
    size: int
    sha256: str


class Fault(BaseModel):
    field: str
    message: str


class Problem(BaseModel):
    type: str
    title: str
    status: int
    detail: str
    code: str
    request_id: str
    errors: list[Fault] = []
