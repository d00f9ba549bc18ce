"""What happens to new jobs on their way to the database, whether they come from Python, the command line or HTTP."""

import inspect
import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from surefoot._client import encryption, meta, tracing
from surefoot._client.options import Job
from surefoot._db.jobs import Differs, Options, load_json
from surefoot._serialization.annotated import split
from surefoot.errors import InvalidInput

log = logging.getLogger("surefoot")

# Stores sealed jobs, adds these options to each, and returns their ids. `jobs.enqueue` is the usual one.
Store = Callable[[Sequence[Job[Any]], Options, Differs | None], Awaitable[list[str]]]


class NewJob:
    """What an `on_enqueue` hook gets: a job that is about to be stored. Only `meta` can be changed."""

    __slots__ = ("_job", "meta")

    def __init__(self, job: Job[Any]) -> None:
        self._job = job
        self.meta: dict[str, Any] = meta.decode(job.options.get("meta"))

    @property
    def kind(self) -> str:
        """The name of its task."""
        return self._job.options["kind"]  # type: ignore[no-any-return]

    @property
    def tenant(self) -> str | None:
        """Its own, or that of the job that enqueues it."""
        return self._job.options.get("tenant")

    @property
    def payload(self) -> dict[str, Any]:
        """A copy of its arguments, as plain JSON."""
        return load_json(split(self._job.payload)[1])  # type: ignore[no-any-return]


Hook = Callable[[NewJob], object]


def checked_hook(hook: Hook) -> Hook:
    kinds = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    if not callable(hook) or any(is_kind(hook) for is_kind in kinds):
        raise InvalidInput("@app.on_enqueue takes a plain function, with no async or yield: sync enqueues call it too")
    try:
        inspect.signature(hook).bind(None)
    except TypeError:
        raise InvalidInput("an on_enqueue hook takes the job and nothing else, as in `def stamp(job)`") from None
    return hook


def through_hooks(hooks: Sequence[Hook], new: Sequence[Job[Any]]) -> Sequence[Job[Any]]:
    return [_through_hooks(hooks, job) for job in new] if hooks else new


def _through_hooks(hooks: Sequence[Hook], job: Job[Any]) -> Job[Any]:
    shown = NewJob(job)
    for hook in hooks:
        hook(shown)
    if shown.meta == {} and "meta" not in job.options:
        return job
    return Job(job.options | {"meta": meta.encode(shown.meta)}, job.payload)


async def enqueue(store: Store, new: Sequence[Job[Any]], *, awaited: bool, restored: bool = False) -> list[str]:
    sealed = await encryption.seal_jobs(new, awaited=awaited)
    # The database cannot tell whether a key comes with other sealed arguments.
    compares = sealed is not new and encryption.can_compare(new)
    differs = partial(encryption.differs, new, awaited=awaited) if compares else None
    common: Options = {"restored": True} if restored else {}
    if tracing.is_on():
        with tracing.enqueueing([job.options["kind"] for job in new]) as trace:
            ids = await store(sealed, common | {"trace": trace}, differs)
    else:
        ids = await store(sealed, common, differs)
    if log.isEnabledFor(logging.INFO):
        for job_id, job in zip(ids, new, strict=True):
            log.info("job %(job_id)s enqueued kind=%(kind)s", {"job_id": job_id, "kind": job.options["kind"]})
    return ids
