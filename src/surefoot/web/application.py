"""Putting the application together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import PlainTextResponse, Response

from surefoot._app.app import App
from surefoot._common import validation
from surefoot.web import api
from surefoot.web.dashboard import install as install_dashboard
from surefoot.web.requests import Tracked, answer_error
from surefoot.web.service import Authorize, Service

MAX_UPLOAD = 100 * 1024 * 1024


def create_app(
    app: App, *, authorize: Authorize | None = None, dashboard: bool = True, max_upload: int = MAX_UPLOAD
) -> FastAPI:
    """The API and the dashboard for `app`, to serve or to mount under any path.

    `authorize` takes the place of bearer tokens: given a request, it returns an `Access`, or None to refuse.
    """
    if not isinstance(app, App):
        validation.refuse("the first argument", "a surefoot.App", app)
    if not (authorize is None or callable(authorize)):
        validation.refuse("authorize", "a function of the request", authorize)
    if type(max_upload) is not int or max_upload < 0:
        validation.refuse("max_upload", "a number of bytes", max_upload)

    application = FastAPI(
        docs_url=None,  # these pages load their scripts from another host
        redoc_url=None,
        redirect_slashes=False,
        lifespan=_lifespan,
        exception_handlers={HTTPException: answer_error, RequestValidationError: answer_error},
        telemetry={"logs": False},  # those hold what clients sent
    )
    application.state.service = Service(app, authorize, max_upload)
    application.add_middleware(Tracked, client=app.client)
    api.install(application)
    application.add_api_route("/health/live", _live, include_in_schema=False)
    if validation.flag("dashboard", dashboard):
        install_dashboard(application)
    return application


@asynccontextmanager
async def _lifespan(application: FastAPI) -> AsyncIterator[None]:
    yield
    application.state.service.client.close()


async def _live() -> Response:
    return PlainTextResponse("ok\n")
