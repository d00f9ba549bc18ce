"""What every page has in common: only an admin of everything gets in, and errors are pages too."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi.routing import APIRoute
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from surefoot._admin.tokens import session_digest
from surefoot._db import tokens
from surefoot.web.caller import CALLER, Caller, url
from surefoot.web.dashboard import cookies
from surefoot.web.dashboard.addresses import came_from, local, own_path, with_query
from surefoot.web.dashboard.rendering import error_page
from surefoot.web.problems import Problem
from surefoot.web.requests import ERROR_PAGE, ROUTE
from surefoot.web.service import Service


class OpenPage(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_page(request: Request) -> Response:
            request.scope[ROUTE], request.scope[ERROR_PAGE] = self.path_format, error_page
            return await self.admit(request) or await handle(request)

        return handle_page

    async def admit(self, request: Request) -> Response | None:
        return None


class ClosedPage(OpenPage):
    async def admit(self, request: Request) -> Response | None:
        service = Service.of(request)
        access = await service.authorize(request)
        if access is None and service.uses_tokens:
            session = cookies.get_cookie(request, cookies.SESSION)
            if not session or (access := await service.access_for_session(session)) is None:
                return await _to_sign_in(request, session)
        if access is None:
            raise Problem(401, "unauthorized", "sign in to the application that this dashboard is part of")
        request.scope[CALLER] = caller = Caller(request, service, access)
        caller.check_operator()
        return None


async def _to_sign_in(request: Request, session: str) -> Response:
    was_action = request.method == "POST"
    wanted = came_from(request) if was_action else own_path(request)
    query = {
        "next": wanted != "/" and wanted,
        "why": session and await tokens.why_session_ended(Service.of(request).pool, session_digest(session)),
        "undone": was_action and "true",
    }
    return redirect(request, with_query("/sign-in", {name: value or None for name, value in query.items()}))


def redirect(request: Request, path: object, notice: cookies.Notice | None = None) -> Response:
    """The next page shows the notice once."""
    response = RedirectResponse(url(request, local(path)), 303, {"Cache-Control": "no-store"})
    if notice:
        notice.keep_in(request, response)
    return response
