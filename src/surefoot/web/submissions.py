"""Group commit: the jobs of concurrent requests share a statement, and never each other's fate."""

import asyncio
from collections.abc import Sequence
from typing import Any

from surefoot._client import enqueueing
from surefoot._client.client import Client
from surefoot._client.options import Job
from surefoot._db import jobs
from surefoot.web.batching import Batcher

_LARGEST_IN_COMPANY = 32 * 1024
_LONGEST_PAUSE = 1.0  # seconds


class Submissions:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._together = Batcher(self._enqueue_together)

    async def enqueue(self, job: Job[Any]) -> tuple[str, str]:
        """The job's id and state, once it is committed."""
        state = ""

        async def store(new: Sequence[Job[Any]], common: jobs.Options, differs: jobs.Differs | None) -> list[str]:
            nonlocal state
            one = Job[Any](new[0].options | common, new[0].payload)
            stored = await self._together.ask(one) if len(one.payload) <= _LARGEST_IN_COMPANY else None
            job_id, state = stored or await self._enqueue_alone(one)
            if differs:  # its key is taken now, so this stores nothing, and may raise `Conflict`
                await jobs.enqueue(self._client.database.awaited, new, common, differs)
            return [job_id]

        [job_id] = await enqueueing.enqueue(
            store, enqueueing.through_hooks(self._client.on_enqueue, [job]), awaited=True
        )
        return job_id, state

    async def _enqueue_alone(self, job: Job[Any]) -> tuple[str, str]:
        """While an open transaction has its key, it waits here: in the database it would take a connection."""
        pause = 0.05
        while not (stored := await self._enqueue_together([job])):
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
        return stored[job]

    async def _enqueue_together(self, new: Sequence[Job[Any]]) -> dict[Job[Any], tuple[str, str]]:
        stored = await jobs.enqueue_together(self._client.database.awaited, jobs.Batches.of(new))
        return dict(zip(new, stored, strict=True)) if stored else {}
