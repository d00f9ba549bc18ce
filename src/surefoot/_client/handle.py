"""Following and changing one job."""

from collections.abc import AsyncIterator, Collection, Hashable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, Generic, Literal, TypeVar
from uuid import UUID

from surefoot._client import control, encryption, streams
from surefoot._client.client import Client
from surefoot._client.control import Command
from surefoot._common import validation
from surefoot._common.records import Chunk, Event, JobInfo
from surefoot._common.validation import Duration
from surefoot._db import jobs
from surefoot._db.pool import Pool
from surefoot._db.session import blocking
from surefoot._db.streams import Reader
from surefoot._db.watcher import Watcher
from surefoot._serialization.codec import untyped
from surefoot._states import State
from surefoot.errors import JobFailed, WrongState

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
R_co = TypeVar("R_co", covariant=True)
Verdict = Literal["succeeded", "failed"]

# In a job that `drain()` runs, the kinds that it runs only afterwards.
kinds_in_drain: ContextVar[Collection[str]] = ContextVar("kinds_in_drain", default=())


class Handle(Generic[R_co]):
    """A job's id, with methods to follow and control the job. Two handles of the same job are equal."""

    __slots__ = ("_client", "_id", "_scope")

    def __init__(self, client: Client, job_id: str, scope: tuple[str | None] | None = None) -> None:
        self._client = client
        self._id = job_id
        self._scope = scope  # the tenant that the job must have, if that matters

    @property
    def id(self) -> UUID:
        """The job's id."""
        return UUID(self._id)

    def __repr__(self) -> str:
        return f"<Handle {self._id}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Handle) and other._id == self._id

    def __hash__(self) -> int:
        return hash(self._id)

    def info(self) -> JobInfo:
        """The job as it is now."""
        return blocking(self._info(self._client.database.blocking))

    async def ainfo(self) -> JobInfo:
        """The async version of `info`."""
        return await self._info(self._client.database.awaited)

    def result(self, timeout: Duration | None = None) -> R_co:
        """Wait for the result. Raises `JobFailed` if the job ends without one, or `TimeoutError`."""
        return blocking(self._result(self._client.database.blocking, timeout))

    async def aresult(self, timeout: Duration | None = None) -> R_co:
        """The async version of `result`."""
        return await self._result(self._client.database.awaited, timeout)

    def cancel(self) -> bool:
        """Stop the job and its descendants. False if it has already ended."""
        return blocking(self._cancel(self._client.database.blocking))

    async def acancel(self) -> bool:
        """The async version of `cancel`."""
        return await self._cancel(self._client.database.awaited)

    def retry(self, force: bool = False, *, from_step: str | None = None) -> None:
        """Run a failed or cancelled job again with fresh attempts. An uncertain one needs `force`.

        `from_step` first forgets that durable call and all later ones. Forgetting a `once` needs `force` too.
        """
        blocking(self._retry(self._client.database.blocking, force, from_step))

    async def aretry(self, force: bool = False, *, from_step: str | None = None) -> None:
        """The async version of `retry`."""
        await self._retry(self._client.database.awaited, force, from_step)

    def children(self) -> "list[Handle[Any]]":
        """The jobs that its `gather` calls have enqueued, in order."""
        return blocking(self._children(self._client.database.blocking))

    async def achildren(self) -> "list[Handle[Any]]":
        """The async version of `children`."""
        return await self._children(self._client.database.awaited)

    def resolve(self, verdict: Verdict, result: object = None) -> None:
        """Say what became of an uncertain job. Only one that succeeded has a result."""
        blocking(self._resolve(self._client.database.blocking, verdict, result))

    async def aresolve(self, verdict: Verdict, result: object = None) -> None:
        """The async version of `resolve`."""
        await self._resolve(self._client.database.awaited, verdict, result)

    def signal(self, name: str, value: object = None) -> bool:
        """Send a value to `ctx.wait_for(name)`, now or when it is reached. False if the job has already succeeded."""
        return blocking(self._signal(self._client.database.blocking, name, value))

    async def asignal(self, name: str, value: object = None) -> bool:
        """The async version of `signal`."""
        return await self._signal(self._client.database.awaited, name, value)

    def delete(self) -> None:
        """Delete an ended job and its descendants. Its key can then be used again."""
        blocking(self._delete(self._client.database.blocking))

    async def adelete(self) -> None:
        """The async version of `delete`."""
        await self._delete(self._client.database.awaited)

    def events(self, after: int | None = None) -> Iterator[Event]:
        """Changes of state and progress, in order, until the job ends. `after` is an earlier event's `position`."""
        position, ended = after or 0, False
        while not ended:
            events, position, ended = blocking(self._read_on(self._client.database.blocking, position))
            yield from events

    async def aevents(self, after: int | None = None) -> AsyncIterator[Event]:
        """The async version of `events`."""
        position, ended = after or 0, False
        while not ended:
            events, position, ended = await self._read_on(self._client.database.awaited, position)
            for event in events:
                yield event

    def stream(self, name: str, after: int | None = None) -> Iterator[Chunk]:
        """What the job emits under this name, in order, until it ends. `after` is an earlier chunk's `position`."""
        reader = streams.reader_of(self._id, name, after)
        while chunks := blocking(self._next_chunks(self._client.database.blocking, reader)):
            yield from chunks
            reader = reader._replace(after=chunks[-1].position)

    async def astream(self, name: str, after: int | None = None) -> AsyncIterator[Chunk]:
        """The async version of `stream`."""
        reader = streams.reader_of(self._id, name, after)
        while chunks := await self._next_chunks(self._client.database.awaited, reader):
            for chunk in chunks:
                yield chunk
            reader = reader._replace(after=chunks[-1].position)

    async def _reach(self, pool: Pool) -> str:
        """This job's id, if the job is within the handle's scope."""
        if self._scope is not None:
            if not await jobs.belongs_to(pool, self._id, *self._scope):
                raise control.not_found(self._id)
            self._scope = None  # a job never changes its tenant
        return self._id

    async def _info(self, pool: Pool) -> JobInfo:
        for info in await encryption.read_jobs(pool, [await self._reach(pool)], awaited=pool.awaited):
            return info
        raise control.not_found(self._id)

    async def _result(self, pool: Pool, timeout: Duration | None) -> R_co:
        seconds = None if timeout is None else validation.seconds("timeout", timeout)
        await self._reach(pool)
        outcome = await self._watch(pool, self._client.database.outcomes, self._id, seconds)
        if outcome.kind is None or outcome.state is None:
            raise control.not_found(self._id)
        if outcome.erased:
            raise control.erased(self._id, outcome.state)
        if outcome.state != State.SUCCEEDED:
            raise JobFailed(self.id, State(outcome.state), outcome.code)
        result: R_co = await self._client.read_result(
            outcome.kind, outcome.result, outcome.sealed, awaited=pool.awaited
        )
        return result

    async def _watch(self, pool: Pool, watcher: Watcher[K, V], key: K, seconds: float | None = None) -> V:
        has_no_worker = self._client.eager or kinds_in_drain.get()
        if has_no_worker and not State((await control.summary(pool, self._id)).state).ended:
            await self._client.run_if_eager(awaited=pool.awaited)
            if seconds is None:
                with suppress(TimeoutError):
                    return await watcher.wait(pool, key, 0)
                await self._refuse_endless_wait(pool)
        try:
            return await watcher.wait(pool, key, seconds)
        except TimeoutError:
            raise TimeoutError(f"job {self._id} has not ended within {seconds:g} s; it carries on") from None

    async def _refuse_endless_wait(self, pool: Pool) -> None:
        """In eager mode or a drain, there is no worker to run the job meanwhile."""
        job = await self._info(pool)
        if job.state in (State.QUEUED, State.WAITING) and job.kind in kinds_in_drain.get():
            raise TimeoutError(
                f"job {job.id} cannot run while this task waits for it, since eager mode and drain() run one job at "
                "a time: use ctx.gather, or give result() a timeout if a worker runs it"
            )
        if self._client.eager and (job.state == State.WAITING or job.reason == "time"):
            raise TimeoutError(
                f"job {job.id} is {job.state}, and eager mode runs nothing later by itself: "
                "call a test queue's advance() and drain() first, or wait with result(timeout=...)"
                + (f". Its last run raised:\n{job.error}" if job.error else "")
            )

    async def _cancel(self, pool: Pool) -> bool:
        try:
            await self._apply(pool, Command("cancel"))
        except WrongState:
            return False
        return True

    async def _children(self, pool: Pool) -> "list[Handle[Any]]":
        await self._reach(pool)
        if not (ids := await jobs.children(pool, self._id)):
            await self._info(pool)
        return [Handle(self._client, child) for child in ids]

    async def _retry(self, pool: Pool, force: bool, from_step: str | None) -> None:
        if from_step is not None:
            validation.name("from_step", from_step)
        await self._apply(pool, Command("force" if validation.flag("force", force) else "retry", from_step=from_step))

    async def _resolve(self, pool: Pool, verdict: Verdict, result: object) -> None:
        if verdict not in ("succeeded", "failed"):
            validation.refuse("the verdict", '"succeeded" or "failed"', verdict)
        await self._apply(pool, Command(verdict, untyped("the result").encode(result)))

    async def _signal(self, pool: Pool, name: str, value: object) -> bool:
        text = untyped("the signal's value").encode(value)
        try:
            await control.signal(pool, await self._reach(pool), name, text)
        except WrongState:
            return False
        await self._client.run_if_eager(awaited=pool.awaited)
        return True

    async def _apply(self, pool: Pool, command: Command) -> None:
        """A job that ends may wake its parent, pass on its lock or call for its `on_failure` task."""
        await command.apply_to(pool, await self._reach(pool))
        await self._client.run_if_eager(awaited=pool.awaited)

    async def _delete(self, pool: Pool) -> None:
        await Command("delete").apply_to(pool, await self._reach(pool))

    async def _next_chunks(self, pool: Pool, reader: Reader) -> list[Chunk]:
        await self._reach(pool)
        page = await self._watch(pool, self._client.database.chunks, reader)
        return await streams.chunks_in(page, reader, streams.codec().decode, awaited=pool.awaited)

    async def _read_on(self, pool: Pool, position: int) -> tuple[list[Event], int, bool]:
        if not isinstance(position, int) or not 0 <= position < 2**58:
            validation.refuse("after", "the position of an event", position)
        await self._reach(pool)
        await self._watch(pool, self._client.database.news, (self._id, position))
        events, ended = await encryption.read_events(pool, self._id, position, awaited=pool.awaited)
        if events:
            return events, events[-1].position, ended
        info = await self._info(pool)
        return [], position, info.finished_at is not None and info.finished_at.timestamp() * 1e6 < position + 1
