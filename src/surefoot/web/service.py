"""What the requests to one application share."""

import inspect
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from surefoot._admin.tokens import digest, session_digest
from surefoot._app.app import App
from surefoot._client.client import Client
from surefoot._client.handle import Handle
from surefoot._db import search, tokens
from surefoot._db.database import Database
from surefoot._db.pool import AsyncPool
from surefoot._db.search import Summary
from surefoot._db.tokens import Token
from surefoot.web.access import Access
from surefoot.web.batching import Batcher
from surefoot.web.submissions import Submissions

Authorize = Callable[[Request], Access | Awaitable[Access | None] | None]

_CONNECTIONS = 8  # and one each for all streams and all long polls
_LARGEST_STEP = 4000  # jobs that a search looks at in one statement: some 20 ms


class _Client(Client):
    """The app's database on connections of its own, so that no crowd of requests takes those of the app's code."""

    def __init__(self, shared: Client) -> None:
        super().__init__(shared.url)
        self.on_enqueue = shared.on_enqueue
        self._shared = shared
        self._followed: Database | None = None

    @property
    def database(self) -> Database:
        shared = self._shared.database  # another one after a fork
        if shared is not self._followed or self._database is None:
            self._followed, self._database = shared, Database(shared.address)
            self._database.awaited = AsyncPool(shared.address.conninfo, size=_CONNECTIONS)
        return self._database


class Service:
    def __init__(self, app: App, authorize: Authorize | None, max_upload: int) -> None:
        self.app = app
        self.max_upload = max_upload
        self.uses_tokens = authorize is None
        self.is_closing = False  # the server is about to stop, so requests that wait should end
        self.client = _Client(app.client)
        self.submissions = Submissions(self.client)
        self._authorize = authorize
        self._accesses = Batcher(self._read_accesses)
        self._summaries = Batcher(self._read_summaries)

    @staticmethod
    def of(request: Request) -> "Service":
        service: Service = request.app.state.service
        return service

    @property
    def pool(self) -> AsyncPool:
        return self.client.database.awaited

    def handle(self, job_id: str) -> Handle[Any]:
        return Handle(self.client, job_id)

    async def authorize(self, request: Request) -> Access | None:
        """What the request may do now. Nothing is remembered, so a revocation holds from the next call on."""
        if self._authorize is None:
            scheme, _, token = request.headers.get("authorization", "").partition(" ")
            return await self.access_for(token.strip()) if scheme.lower() == "bearer" else None
        call = partial(self._authorize, request)
        given: object = call() if inspect.iscoroutinefunction(self._authorize) else await run_in_threadpool(call)
        access = await given if inspect.isawaitable(given) else given
        if not isinstance(access, Access | None):
            raise TypeError(f"authorize must give a surefoot.web.Access or None, not {type(access).__name__}")
        return access

    def access_for(self, token: str) -> Awaitable[Access | None]:
        return self._accesses.ask(digest(token))

    def access_for_session(self, cookie: str) -> Awaitable[Access | None]:
        return self._accesses.ask(session_digest(cookie))

    def summary(self, job_id: str) -> Awaitable[Summary | None]:
        return self._summaries.ask(job_id)

    async def search(
        self, where: Mapping[str, Any], before: str | None, count: int, seconds: float
    ) -> tuple[list[str], str | None]:
        """The ids that are found within about this time, and where to go on if there may be more."""
        found: list[str] = []
        began, budget = time.monotonic(), min(4 * count, _LARGEST_STEP)  # most searches are over at once
        while True:
            stepped = time.monotonic()
            ids, before = await search.find_some(self.pool, where, before, count + 1 - len(found), budget)
            found, budget = found + ids, min(4 * budget, _LARGEST_STEP)
            if len(found) > count:
                return found[:count], found[count - 1]
            now = time.monotonic()
            if before is None or now + (now - stepped) > began + seconds:
                return found, before

    async def _read_accesses(self, digests: Sequence[str]) -> dict[str, Access]:
        return {
            key: Access(_name(token), tenant=token.tenant, kinds=token.kinds, admin=token.admin)
            for key, token in (await tokens.authenticate(self.pool, digests)).items()
        }

    async def _read_summaries(self, ids: Sequence[str]) -> dict[str, Summary]:
        return {str(job.id): job for job in await search.summaries(self.pool, ids)}


def _name(token: Token) -> str:
    return f"{token.name} (token {token.id})" if token.name else f"token {token.id}"
