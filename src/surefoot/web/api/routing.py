"""What every route of the API has in common: none runs, and no body is read, before its caller is known."""

from collections.abc import Callable, Coroutine, Mapping
from typing import Annotated, Any

from fastapi import APIRouter, Path
from fastapi.routing import APIRoute
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import Response

from surefoot._admin.verbatim import to_json
from surefoot.web import problems
from surefoot.web.caller import CALLER, Caller
from surefoot.web.requests import ROUTE
from surefoot.web.service import Service

JobId = Annotated[str, Path(json_schema_extra={"format": "uuid"})]


class _ClosedRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_known(request: Request) -> Response:
            request.scope[ROUTE] = self.path_format
            service = Service.of(request)
            if (access := await service.authorize(request)) is None:
                raise problems.unauthorized()
            if not service.uses_tokens and _may_be_forged(request):
                raise problems.Problem(403, "cross_site", "from another site, send `Content-Type: application/json`")
            request.scope[CALLER] = Caller(request, service, access)
            return await handle(request)

        return handle_known


def _may_be_forged(request: Request) -> bool:
    """`authorize` may go by cookies. Another site can make a browser send those, unasked, with a form's types only."""
    headers = request.headers
    media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
    return (
        request.method == "POST"
        and _is_from_another_site(headers)
        and media_type in ("", "text/plain", "multipart/form-data", "application/x-www-form-urlencoded")
        and not headers.get("authorization", "").lower().startswith("bearer ")
    )


def _is_from_another_site(headers: Headers) -> bool:
    if site := headers.get("sec-fetch-site"):  # browsers do not send this over plain HTTP
        return site in ("cross-site", "same-site")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def closed_router(tag: str) -> APIRouter:
    return APIRouter(
        prefix="/v1", tags=[tag], route_class=_ClosedRoute, generate_unique_id_function=lambda route: route.name
    )


def answer(document: Mapping[str, Any], status: int = 200, location: str | None = None) -> Response:
    response = Response(to_json(document), status, media_type="application/json")
    response.raw_headers.append((b"cache-control", b"no-store"))
    if location:
        response.raw_headers.append((b"location", location.encode()))
    return response
