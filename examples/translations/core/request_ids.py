"""Each request has an id, which its answer, its line in the log and its operation all carry."""

import logging
import re
import traceback
from contextvars import ContextVar
from uuid import uuid4

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

log = logging.getLogger("translations")
request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class RequestIds:
    """Middleware. It keeps a proxy's `X-Request-Id`, and logs the route's pattern, since a URL may hold a text."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        given = Headers(scope=scope).get("X-Request-Id", "")
        id = given if re.fullmatch(r"[A-Za-z0-9_.:-]{1,100}", given) else uuid4().hex

        async def stamp(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["X-Request-Id"] = id
                route = getattr(scope.get("route"), "path", "-")
                log.info("request=%s %s %s status=%d", id, scope["method"], route, message["status"])
            await send(message)

        outer = request_id.set(id)
        try:
            return await self.app(scope, receive, stamp)
        except Exception as error:  # answered already. The server would log its message, which may quote a text
            frames = "".join(traceback.format_tb(error.__traceback__))
            log.error("request=%s failed: %s\n%s", id, type(error).__name__, frames)
        finally:
            request_id.reset(outer)
