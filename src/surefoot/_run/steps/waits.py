"""`sleep`, `wait_for`, `gather` and `acquire`: the calls that suspend a job."""

import math
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any
from uuid import UUID

from surefoot._client import boundaries, enqueueing
from surefoot._client.options import Job, as_jobs
from surefoot._client.policy import Limit
from surefoot._common import validation
from surefoot._common.validation import Duration
from surefoot._db.jobs import load_json
from surefoot._db.steps import NOWHERE, Place, Step
from surefoot._run.steps import timeouts
from surefoot._run.steps.acquiring import ShortWait, demand_of, never_fits
from surefoot._run.steps.calls import Call, Calls, Outcome
from surefoot._serialization.codec import codec_for
from surefoot._states import State
from surefoot.errors import Fail, InvalidInput, JobFailed, WaitTimeout


class WaitCalls(Calls):
    async def sleep(self, name: str, seconds: Duration) -> None:
        with self._call("sleep", name) as call:
            with self._failing("error", name):
                length = validation.seconds("the time to sleep", seconds)
            await self._wait(call, lambda place: self._storage.wait(call.key, "sleep", length, place), _nothing)

    async def wait_for(self, name: str, annotation: Any, timeout: Duration | None) -> Any:
        async def signal(step: Step) -> Any:
            if step.state == "failed":
                self._raise_recorded(WaitTimeout(f"no signal {name!r} came in time"), "wait_timeout")
            try:
                return codec.decode(await self._store(self._storage.read(name, step)))
            except InvalidInput as error:  # the task may catch this, and wait again
                raise Fail("bad_payload", f"signal {name!r}: {error}") from None

        with self._call("wait_for", name) as call:
            with self._failing("error", name):
                seconds = None if timeout is None else validation.seconds("timeout", timeout)
                codec = codec_for(annotation, "the signal's value")
            return await self._wait(
                call, lambda place: self._storage.wait(call.key, "wait_for", seconds, place), signal
            )

    async def gather(self, name: str, jobs: Iterable[Job[Any]], return_exceptions: bool) -> list[Any]:
        async def ask(place: Place) -> Step:
            nonlocal jobs
            with self._failing("error", name):
                new, jobs = [] if self._storage.recall(call.key, "gather") else list(self._adopt(jobs)), []
                return await self._storage.gather(name, new, place, tolerant=return_exceptions)

        async def results(step: Step) -> list[Any]:
            children = [load_json(step.value)] if step.state == "failed" else load_json(step.value) or []
            failures = {
                child.get("index"): JobFailed(UUID(child["id"]), State(child["state"]), child["code"])
                for child in children
            }
            if step.state != "failed" and (return_exceptions or not failures):
                with self._reading(call):
                    values = await self._store(self._storage.results(name, failures))
            else:
                values = list(failures.values())
            for failure in (value for value in values if isinstance(value, JobFailed)):
                self._note_recurring(failure, "child_failed")
                if step.state == "failed" or not return_exceptions:
                    raise failure
            return values

        with self._call("gather", name) as call:
            jobs = list(jobs)  # outside the guard: an error in the task's own generator is an ordinary one
            return await self._wait(call, ask, results)  # type: ignore[no-any-return]

    async def acquire(self, name: str, limit: Limit, cost: float) -> None:
        async def ask(place: Place) -> Step:
            with self._failing("error", name):
                step = await self._storage.acquire(name, demand, place)
                if step.state == "refused":
                    raise never_fits(demand, load_json(step.value))
            short_wait.expect(step.wakes_in)
            return step

        with self._call("acquire", name) as call:
            with self._failing("error", name):
                demand, short_wait = demand_of(limit, cost), ShortWait()
            await self._wait(call, ask, _nothing, short_wait.seconds_left)

    async def _wait(
        self,
        call: Call,
        ask: Callable[[Place], Awaitable[Step]],
        read: Callable[[Step], Awaitable[Any]],
        stay: Callable[[], float] = float,
    ) -> Any:
        async def end(position: int) -> Outcome | None:
            place = self._place(call, position)
            step = await self._store(ask(place))
            return None if step.state == "open" else await self._outcome_of(call, step, read, place.depth)

        recorded, around = await self._recall(call), timeouts.around()
        if recorded and recorded.timeouts:
            for timeout, left in zip(around, recorded.timeouts, strict=False):
                timeout.began_earlier(left - (time.monotonic() - self._loaded_at))
        if recorded and recorded.state != "open":
            return await self._replay(call, recorded, read)
        limits = [timeout.seconds_left() for timeout in around]
        with timeouts.held([timeout for timeout, left in zip(around, limits, strict=True) if left < math.inf]):
            await call.order.catch_up()
            is_limited = min(limits, default=math.inf) < math.inf and not (recorded and recorded.timeouts)
            if recorded is None and (is_limited or not call.order.branches.is_alone()):
                await self._store(ask(NOWHERE))
            if is_limited:
                await self._storage.limit_wait(call.key, limits)
            outcome = await self._await_end(call, end, stay)
        return await self._unwrap(outcome)

    def _adopt(self, jobs: Iterable[Job[Any]]) -> Iterator[Job[Any]]:
        children = boundaries.inherit(self._run, as_jobs(jobs, "gather()"))
        for job in enqueueing.through_hooks(self._run.task.client.on_enqueue, children):
            if "key" in job.options or "coalesce_on" in job.options:
                raise InvalidInput("each child is made exactly once for its parent, so it cannot have key or coalesce")
            if job.options.get("tenant") != self._run.tenant:
                raise InvalidInput("children are in their parent's tenant: leave out `tenant`")
            yield job


async def _nothing(step: Step) -> None:
    return None
