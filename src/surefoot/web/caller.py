"""A request whose sender is known, and what it asks of jobs."""

import asyncio
import time
import uuid
from dataclasses import dataclass
from typing import Annotated, Any, NoReturn
from urllib.parse import quote

from fastapi import Depends
from starlette.requests import Request

from surefoot._admin.bulk import ACTIONS
from surefoot._client import encryption
from surefoot._common import validation
from surefoot._db import actions, jobs
from surefoot._db.actions import Act, Verb
from surefoot._db.search import Summary
from surefoot.errors import WrongState
from surefoot.web import bodies, content, problems
from surefoot.web.access import Access
from surefoot.web.problems import Problem
from surefoot.web.service import Service

CALLER = "surefoot.caller"  # a key of the ASGI scope

_RECHECK = 1.0  # seconds after which a request that waits is authorized again


@dataclass(slots=True)
class Caller:
    request: Request
    service: Service
    access: Access

    def url(self, path: str) -> str:
        return url(self.request, path)

    def act(self) -> Act:
        return Act(str(uuid.uuid4()), self.access.name)

    def check_kind(self, kind: str) -> None:
        if not self.access.has_kind(kind):
            raise Problem(403, "kind_forbidden", "this kind is outside the token's scope")

    def check_admin(self) -> None:
        if not self.access.admin:
            raise Problem(403, "admin_only", "this needs an admin's token")

    def check_operator(self) -> None:
        if not self.access.operates:
            raise Problem(403, "admin_only", "this needs an admin's token that is limited to no tenant or kind")

    def check_job(self, tenant: str | None, kind: str) -> None:
        """Another tenant's job is as good as missing."""
        if not self.access.has_tenant(tenant):
            raise problems.no_job()
        self.check_kind(kind)

    async def reach(self, given_id: str) -> Summary:
        try:
            job_id = str(uuid.UUID(given_id))
        except ValueError:
            raise problems.no_job() from None
        if (job := await self.service.summary(job_id)) is None:
            raise problems.no_job()
        self.check_job(job.tenant, job.kind)
        return job

    async def checked(self, text: str, field: str) -> str:
        return await bodies.read_aside(text, lambda text: content.checked(text, self.access, field))

    async def steer(self, job: Summary, verb: Verb, result: str = "null", from_step: str | None = None) -> None:
        """Change the job and record who did, or say why not. `result` is JSON."""
        pool, job_id = self.service.pool, str(job.id)
        text = await encryption.seal_for(pool, job_id, await self.checked(result, "result"), awaited=True)
        if not await actions.steer(pool, [job_id], self.act(), verb, text, from_step):
            job = await self.reach(job_id)
            if from_step is not None and job.state in ("failed", "cancelled", "uncertain") and not job.erased:
                await self._check_retry_from(job_id, from_step, force=verb == "force")
            if (verb, job.state) != ("cancel", "cancelled"):  # so that a client can safely send that twice
                _refuse(job, verb)

    async def _check_retry_from(self, job_id: str, step: str, *, force: bool) -> None:
        try:
            with problems.blaming("from_step"):
                await jobs.check_retry_from(self.service.pool, job_id, step, force)
        except WrongState as error:
            raise Problem(409, "wrong_state", str(error)) from None

    async def set_paused(self, queue: str, paused: bool) -> None:
        self.check_operator()
        with problems.blaming("queue"):
            validation.name("queue", queue)
        await actions.set_paused(self.service.pool, self.act(), queue, paused)

    async def outwait(self, job: Summary, awaited: asyncio.Future[Any], seconds: float) -> bool:
        """Whether `awaited` was done in time. Meanwhile and at the end, raises if the job is no longer within reach."""
        deadline = time.monotonic() + seconds
        while True:
            now = time.monotonic()
            # All who wait look up at the same instants, so that they share one check of their tokens.
            await asyncio.wait([awaited], timeout=min(_RECHECK - now % _RECHECK, deadline - now))
            is_done = awaited.done()  # what comes during the check may be newer than a revocation
            if (access := await self.service.authorize(self.request)) is None:
                raise problems.unauthorized()
            self.access = access
            self.check_job(job.tenant, job.kind)
            if is_done or time.monotonic() >= deadline or self.service.is_closing:
                return is_done


def url(request: Request, path: str) -> str:
    """A path of this application, wherever that is mounted."""
    return quote(request.scope.get("root_path", "").rstrip("/")) + path


def _refuse(job: Summary, verb: Verb) -> NoReturn:
    action = ACTIONS[verb]
    if job.state not in action.states:
        hint = ", unless by force, since its effect may repeat" if (verb, job.state) == ("retry", "uncertain") else ""
        raise Problem(409, "wrong_state", f"the job is {job.state}, so it cannot be {action.past.lower()}{hint}")
    if job.erased and action.verb == "retry":
        raise Problem(410, "content_erased", action.refusal)
    if job.parent_id and verb == "delete":
        raise Problem(409, "wrong_state", "a child job is kept as long as its parent: delete that")
    raise Problem(409, "wrong_state", action.refusal)


async def _caller(request: Request) -> Caller:
    caller: Caller = request.scope[CALLER]
    return caller


Known = Annotated[Caller, Depends(_caller)]
