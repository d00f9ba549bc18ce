"""An app as plain data: all that the database and the supervisor need, since neither runs its code."""

import contextlib
from collections.abc import Sequence
from typing import Any, TypedDict

from surefoot import sealing
from surefoot._app.registry import Registry
from surefoot._client import encryption
from surefoot._client.options import Job
from surefoot._client.task import Task
from surefoot._db import runs
from surefoot._db.jobs import Options
from surefoot._db.schedules import Plan
from surefoot._db.session import Session
from surefoot.errors import SurefootError


class TaskSpec(TypedDict):
    kind: str
    queue: str
    priority: int
    guarantee: str
    timeout: float | None
    isolated: bool
    is_async: bool
    on_failure: str | None
    keep: float | None
    keep_content: float | None
    encrypted: bool
    keyless: str | None  # why this process cannot open its content
    attempts: int
    delay: float
    factor: float
    max_delay: float
    limits: list[dict[str, Any]]
    batch_size: int | None
    batch_wait: float
    arguments: str  # a JSON Schema


class ScheduleSpec(TypedDict):
    name: str
    tenant: str | None
    expression: str
    tz: str
    kind: str
    options: Options
    payload: str


def task_specs(app: Registry) -> list[TaskSpec]:
    """Raises `InvalidInput` if a task's annotations cannot be stored as JSON."""
    return [_task_spec(task) for task in app.tasks.values()]


def without_waits(tasks: list[TaskSpec]) -> list[TaskSpec]:
    """For a worker that runs what there is and stops, and so would wait in vain for a batch to fill."""
    return [task | {"batch_wait": 0.0} for task in tasks]


def schedule_specs(app: Registry) -> list[ScheduleSpec]:
    return [
        ScheduleSpec(
            name=name,
            tenant=job.options.get("tenant"),
            expression=expression,
            tz=tz,
            kind=job.options["kind"],
            options=job.options,
            payload=job.payload,
        )
        for name, (expression, tz, _) in app.schedules.items()
        for job in [app.cron_job(name)]
    ]


async def publish(
    session: Session, app_path: str, tasks: Sequence[TaskSpec], schedules: Sequence[ScheduleSpec], *, awaited: bool
) -> None:
    """A schedule's job is left out if it cannot be sealed here. Only firing it by hand needs the stored one."""
    declared = []
    for spec in schedules:
        job: Plan = {}
        with contextlib.suppress(SurefootError):
            job = await sealed_job(spec, awaited=awaited)
        declared.append({**spec, "options": None, "payload": None, **job})
    await runs.publish(session, app_path, tasks, declared)


async def sealed_job(spec: ScheduleSpec, *, awaited: bool) -> Plan:
    """As `declare_schedules` and `fire` take it."""
    [job] = await encryption.seal_jobs([Job[Any](spec["options"], spec["payload"])], awaited=awaited)
    return {"options": [job.options], "payload": job.payload}


def _task_spec(task: Task[..., Any]) -> TaskSpec:
    _ = task.result
    retry = task.retry.describe()
    return TaskSpec(
        kind=task.kind,
        queue=task.queue,
        priority=task.priority,
        guarantee=task.guarantee,
        timeout=task.timeout,
        isolated=task.isolated,
        is_async=task.is_async,
        on_failure=task.on_failure.kind if task.on_failure else None,
        keep=task.keep,
        keep_content=task.keep_content,
        encrypted=task.encrypted,
        keyless=sealing.why_closed() if task.encrypted else None,
        attempts=retry["attempts"],
        delay=retry["delay"],
        factor=retry["factor"],
        max_delay=retry["max_delay"],
        limits=[limit.describe() for limit in task.limits],
        batch_size=task.batch_size,
        batch_wait=task.batch_wait,
        arguments=task.arguments.schema_text,
    )
