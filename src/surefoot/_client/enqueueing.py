"""What happens to new jobs on their way to the database, whether they come from Python, the command line or HTTP."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from surefoot._client import encryption, tracing
from surefoot._client.options import Job
from surefoot._db.jobs import Differs, Options

log = logging.getLogger("surefoot")

# Stores sealed jobs, adds these options to each, and returns their ids. `jobs.enqueue` is the usual one.
Store = Callable[[Sequence[Job[Any]], Options, Differs | None], Awaitable[list[str]]]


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
