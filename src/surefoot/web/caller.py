"""A request whose sender is known, and what it asks of jobs."""

import asyncio
import time
import uuid
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Depends
from starlette.requests import Request

from surefoot._client.control import Command, JobChanged
from surefoot._common import validation
from surefoot._db import actions
from surefoot._db.actions import Act
from surefoot._db.search import Summary
from surefoot.errors import ContentExpired, WrongState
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

    def act(self, once: str = "") -> Act:
        """Requests of one person that have the same `once` are one action, sent again."""
        name = self.access.name
        return Act(str(uuid.uuid5(uuid.NAMESPACE_URL, ascii((name, once))) if once else uuid.uuid4()), name)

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
        if (job := await self.service.summary(parse_job_id(given_id))) is None:
            raise problems.no_job()
        self.check_job(job.tenant, job.kind)
        return job

    async def checked(self, text: str, field: str) -> str:
        return await bodies.read_aside(text, lambda text: content.checked(text, self.access, field))

    async def command(self, job: Summary, command: Command, seen: str | None) -> None:
        """Change the job if it is still the version that was `seen`, or say why not."""
        try:
            with problems.blaming("from_step") if command.from_step else nullcontext():
                await command.apply_to(self.service.pool, str(job.id), seen)
        except ContentExpired as error:
            if job.state in command.action.states:
                raise
            raise WrongState(f"job {job.id} is {job.state}: {command.action.rule}") from error
        except JobChanged:
            raise
        except WrongState:
            if command.verb != "cancel" or (await self.reach(str(job.id))).state != "cancelled":  # safe to send twice
                raise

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


def parse_job_id(given: str) -> str:
    try:
        return str(uuid.UUID(given))
    except ValueError:
        raise problems.no_job() from None


def url(request: Request, path: str) -> str:
    """A path of this application, wherever that is mounted."""
    return quote(request.scope.get("root_path", "").rstrip("/")) + path


async def _caller(request: Request) -> Caller:
    caller: Caller = request.scope[CALLER]
    return caller


Known = Annotated[Caller, Depends(_caller)]
