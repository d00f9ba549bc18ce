"""A job, told in Django's terms."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.utils import timezone

from surefoot._common.records import Event, JobInfo
from surefoot._states import State
from surefoot.contrib.django.finding import DjangoTask
from surefoot.contrib.django.framework import InvalidTask, InvalidTaskBackend, TaskError, TaskResult, TaskResultStatus
from surefoot.errors import ContentExpired, Sealed, SurefootError

if TYPE_CHECKING:
    _BaseResult = TaskResult[..., Any]
else:
    _BaseResult = TaskResult

UNKNOWN_WORKER = "unknown"  # Django counts attempts by worker ids, and a job does not record who ran it

_CLASS_NOTE = "Exception class: "
_NOTED_CLASS = re.compile(rf"^(?:  \| )?{_CLASS_NOTE}(\S+)$", re.MULTILINE)  # a group's members stand further in
_STATUSES = {
    State.QUEUED: TaskResultStatus.READY,
    State.RUNNING: TaskResultStatus.RUNNING,
    State.WAITING: TaskResultStatus.RUNNING,
    State.SUCCEEDED: TaskResultStatus.SUCCESSFUL,
}


class Result(_BaseResult):
    """A value that is sealed or erased must not pass for None."""

    __slots__ = ()

    @property
    def return_value(self) -> Any:
        if isinstance(value := super().return_value, SurefootError):
            raise value
        return value


def new_result(task: DjangoTask, job_id: str, args: Any, kwargs: Any, **known: Any) -> Result:
    """That of a job which has just been enqueued, but for the fields in `known`."""
    fields: dict[str, Any] = {
        "status": TaskResultStatus.READY,
        "enqueued_at": _time_in(job_id),
        "started_at": None,
        "last_attempted_at": None,
        "finished_at": None,
        "errors": [],
        "worker_ids": [],
    }
    return Result(task=task, id=job_id, args=args, kwargs=kwargs, backend=task.backend, **fields | known)


def stored_result(task: DjangoTask, info: JobInfo, events: Sequence[Event]) -> Result:
    payload = info.payload or {}
    first_start = next((event.at for event in events if event.state == State.RUNNING), info.started_at)
    result = new_result(
        variant(task, payload.get("using")),
        str(info.id),
        payload.get("args", []),
        payload.get("kwargs", {}),
        status=_STATUSES.get(info.state, TaskResultStatus.FAILED),
        started_at=_as_django_has_it(first_start),
        last_attempted_at=_as_django_has_it(info.started_at),
        finished_at=_as_django_has_it(info.finished_at),
        errors=[_error(event) for event in events if _is_failure(event)],
        worker_ids=[UNKNOWN_WORKER] * info.attempts,
    )
    update(result, _return_value=_return_value(info))
    return result


def update(result: Result, **fields: Any) -> None:
    """Results are frozen for Django's users, and its own backends change them like this."""
    for name, value in fields.items():
        object.__setattr__(result, name, value)


def changes(declared: DjangoTask, task: DjangoTask) -> dict[str, Any]:
    """What `using()` has changed, as JSON."""
    names = "backend", "queue_name", "priority"
    changed = {name: getattr(task, name) for name in names if getattr(task, name) != getattr(declared, name)}
    return changed | {"run_after": task.run_after.isoformat()} if task.run_after else changed


def variant(declared: DjangoTask, changed: dict[str, Any] | None) -> DjangoTask:
    """The job counts even if its queue or alias has left the settings since, or another producer wrote nonsense."""
    if not changed:
        return declared
    try:
        if "run_after" in changed:
            changed = changed | {"run_after": datetime.fromisoformat(changed["run_after"])}
        return declared.using(**changed)
    except (InvalidTask, InvalidTaskBackend, TypeError, ValueError):
        return declared


def class_path(error: BaseException) -> str:
    return f"{type(error).__module__}.{type(error).__qualname__}"


def note_class(error: BaseException) -> None:
    """A job stores only the traceback, in which the class cannot be told from a message that looks like one."""
    if (note := _CLASS_NOTE + class_path(error)) not in getattr(error, "__notes__", ()):
        error.add_note(note)


def _return_value(info: JobInfo) -> Any:
    if info.erased:
        return ContentExpired(f"the result of job {info.id} was erased, since its task's keep_content has passed")
    if info.sealed and info.payload is None:
        return Sealed(f"the result of job {info.id} is encrypted: read it in a process that has the workers' key")
    return info.result


def _is_failure(event: Event) -> bool:
    return event.error_code is not None or (event.state.ended and event.state != State.SUCCEEDED)


def _error(event: Event) -> TaskError:
    noted = _NOTED_CLASS.findall(event.error or "")
    return TaskError(
        exception_class_path=noted[-1] if noted else "surefoot.errors.JobFailed",
        traceback=event.error or event.error_code or event.state.value,
    )


def _time_in(job_id: str) -> datetime | None:
    """An id starts with the database's time in milliseconds, which spares a query."""
    milliseconds = int(job_id[:8] + job_id[9:13], 16)
    return _as_django_has_it(datetime.fromtimestamp(milliseconds / 1000, UTC))


def _as_django_has_it(moment: datetime | None) -> datetime | None:
    """Comparable with `timezone.now()`."""
    if moment is None or settings.USE_TZ or timezone.is_naive(moment):  # Django's connection has seen to it
        return moment
    return timezone.make_naive(moment, timezone.get_default_timezone())
