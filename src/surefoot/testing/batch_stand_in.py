"""Contexts for calling a batch's function with no database."""

from collections.abc import Mapping, Sequence
from typing import Any

from surefoot._client.meta import in_common
from surefoot._run.batch_context import AsyncBatchContext, BatchContext, _BaseBatchContext
from surefoot.errors import InvalidInput
from surefoot.files import Files
from surefoot.testing.stand_in import AsyncStandIn, StandIn

_OF_ONE_JOB = "id", "attempt", "failures", "is_last_attempt", "meta"


class _BaseBatchStandIn(_BaseBatchContext):
    def __init__(
        self,
        items: Sequence[Any],
        *,
        jobs: Sequence[Mapping[str, Any]] | None = None,
        tenant: str | None = None,
        attempt: int = 1,
        failures: int = 0,
        is_last_attempt: bool = False,
        meta: Mapping[str, Any] | None = None,
        kind: str = "test",
        conn: Any = None,
        files: Files | None = None,
    ) -> None:
        """`jobs` has a dict for each item, with its own `id`, `attempt`, `failures`, `is_last_attempt` or `meta`."""
        if isinstance(items, str | bytes) or not isinstance(items, Sequence) or not items:
            raise InvalidInput("a batch's stand-in takes the list of items that its function gets, with at least one")
        jobs = [{}] * len(items) if jobs is None else jobs
        if len(jobs) != len(items) or not all(isinstance(job, Mapping) and set(job) <= {*_OF_ONE_JOB} for job in jobs):
            raise InvalidInput(f"jobs must have a dict for each item, with any of {', '.join(_OF_ONE_JOB)}")
        make = AsyncStandIn if isinstance(self, AsyncBatchContext) else StandIn
        self._whole = make(tenant=tenant, kind=kind, conn=conn, files=files)
        self.progress_reports = self._whole.progress_reports
        shared = {"attempt": attempt, "failures": failures, "is_last_attempt": is_last_attempt, "meta": meta}
        members = [make(tenant=tenant, kind=kind, **{**shared, **job})._run for job in jobs]
        self._whole._run.meta = in_common(member.meta for member in members)
        super().__init__(self._whole._run, {"items": items}, members)

    @property
    def is_last_attempt(self) -> bool:
        """Whether the stand-in was told so of all its jobs."""
        return all(job.is_last_attempt for job in self.jobs)

    @property
    def _conn(self) -> Any:
        return self._whole.conn


class BatchStandIn(_BaseBatchStandIn, BatchContext):
    """A context for calling a sync batch in a test, with a job for each item. Files go to a temporary store.

    See docs/how-to/testing.md.
    """


class AsyncBatchStandIn(_BaseBatchStandIn, AsyncBatchContext):
    """A `BatchStandIn` for an async batch."""
