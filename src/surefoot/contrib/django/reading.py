"""Reading a job as a result."""

from uuid import UUID

from surefoot._client import encryption
from surefoot._common.records import Event, JobInfo
from surefoot._db.borrowed import borrow
from surefoot._db.session import blocking
from surefoot.contrib.django.finding import find_task
from surefoot.contrib.django.framework import TaskResultDoesNotExist
from surefoot.contrib.django.hosting import DjangoApp, with_djangos_remedy
from surefoot.contrib.django.results import Result, stored_result
from surefoot.errors import SchemaError

# The kinds of job for tasks that a worker imports only when it meets them. Their payload names the task.
ON_DEMAND = "django.task"
ON_DEMAND_ASYNC = "django.task.async"


def read_result(app: DjangoApp, result_id: str, connection: object = None) -> Result:
    """On Django's `connection`, an `atomic()` block sees the jobs that it has enqueued."""
    try:
        job_id = str(UUID(str(result_id)))
    except ValueError:
        raise TaskResultDoesNotExist(result_id) from None
    try:
        info, events = blocking(_read(app, job_id, connection))
    except SchemaError as error:
        raise with_djangos_remedy(error) from None
    path = (info.payload or {}).get("task", "") if info.kind in (ON_DEMAND, ON_DEMAND_ASYNC) else info.kind
    if (task := find_task(str(path))) is None:
        raise TaskResultDoesNotExist(f"job {job_id} is of kind {info.kind}, which is no Django task of this project")
    return stored_result(task, info, events)


async def _read(app: DjangoApp, job_id: str, connection: object) -> tuple[JobInfo, list[Event]]:
    session = app.client.database.blocking if connection is None else await borrow(connection, awaited=False)
    for info in await encryption.read_jobs(session, [job_id], awaited=False):
        events, _ = await encryption.read_events(session, job_id, 0, awaited=False)
        return info, events
    raise TaskResultDoesNotExist(job_id)
