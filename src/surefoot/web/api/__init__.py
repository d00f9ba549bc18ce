"""The JSON API, under /v1."""

from functools import cache, partial

from fastapi import FastAPI

from surefoot.web.api import admin, files, following, reading, schedules, submitting
from surefoot.web.api.document import describe


def install(application: FastAPI) -> None:
    for part in submitting, reading, following, admin, schedules, files:  # the busiest route is matched first
        application.include_router(part.router)
    application.openapi = cache(partial(describe, application))  # type: ignore[method-assign]
