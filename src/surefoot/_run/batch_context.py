"""What the function of a batch gets as its first argument."""

from collections.abc import Mapping, Sequence
from typing import Any
from uuid import UUID, uuid5

from surefoot._run.context import _DONE, _AsyncBase, _BaseContext, _SyncBase
from surefoot._run.run import Run


class BatchJob(_BaseContext):
    """One job of a batch, as `ctx.jobs` lists it."""


class _BaseBatchContext(_BaseContext):
    def __init__(self, run: Run, arguments: Mapping[str, Any], members: Sequence[Run]) -> None:
        super().__init__(run, arguments)
        [items] = arguments.values()
        self._members = list(zip(members, items, strict=True))  # now, since the function may change its list

    @property
    def jobs(self) -> list[BatchJob]:
        """The job of each item, in the same order."""
        return [BatchJob(member, {"item": item}) for member, item in self._members]

    @property
    def id(self) -> UUID:
        """The id of the first job."""
        return UUID(self._members[0][0].id)

    @property
    def attempt(self) -> int:
        """The highest among the jobs."""
        return max(job.attempt for job in self.jobs)

    @property
    def failures(self) -> int:
        """The most among the jobs."""
        return max(job.failures for job in self.jobs)

    @property
    def is_last_attempt(self) -> bool:
        """Whether an error raised now would end the jobs. It does not while the batch can still be split."""
        first, *others = self.jobs
        return first.is_last_attempt and not (others and self._run.task.retry_if_any)

    def idempotency_key(self, name: str) -> str:
        """A UUID that is the same for exactly these jobs. A retry may group them otherwise: prefer each job's own."""
        return str(uuid5(self.id, ",".join(job.idempotency_key(name) for job in self.jobs)))

    def progress(self, done: float, total: float | None = None, message: str | None = None) -> Any:
        """Report progress, which each job of the batch then shows. An async function need not await it."""
        self._progress(done, total, message)
        return _DONE if self._run.task.is_async else None


class BatchContext(_BaseBatchContext, _SyncBase):
    """The first argument of a sync batch. It has no durable calls, and its `meta` is what all its jobs have in common.

    See docs/how-to/batches.md.
    """


class AsyncBatchContext(_BaseBatchContext, _AsyncBase):
    """The first argument of an async batch. It has the members of `BatchContext`, and those that do I/O are awaited."""
