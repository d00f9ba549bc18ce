"""What every page has in common: only an admin of everything gets in, and errors are pages too."""

import re
from collections.abc import Callable, Coroutine
from typing import Any
from urllib.parse import urlencode

from fastapi.routing import APIRoute
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from surefoot.web.caller import CALLER, Caller, url
from surefoot.web.dashboard import cookies
from surefoot.web.dashboard.rendering import error_page, own_path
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
                wanted = own_path(request) if request.method == "GET" else "/"
                return redirect(request, "/sign-in" + ("" if wanted == "/" else f"?{urlencode({'next': wanted})}"))
        if access is None:
            raise Problem(401, "unauthorized", "sign in to the application that this dashboard is part of")
        request.scope[CALLER] = caller = Caller(request, service, access)
        caller.check_operator()
        return None


def local(path: object) -> str:
    """A page of this dashboard, whatever a client has given as one."""
    is_own = isinstance(path, str) and re.fullmatch(r"/(?:[\w-]+(?:/[\w-]+)?)?(?:\?[!-~]*)?", path, re.ASCII)
    return str(path) if is_own else "/"


def redirect(request: Request, path: object, notice: cookies.Notice | None = None) -> Response:
    """The next page shows the notice once."""
    response = RedirectResponse(url(request, local(path)), 303, {"Cache-Control": "no-store"})
    if notice:
        notice.keep_in(request, response)
    return response
