"""The dashboard: pages rendered on the server, which a small script keeps current."""

from fastapi import FastAPI

from surefoot.web.dashboard import actions, assets, signing
from surefoot.web.dashboard.figures import Figures
from surefoot.web.dashboard.pages import PAGES
from surefoot.web.dashboard.rendering import compile_templates, error_page


def install(application: FastAPI) -> None:
    compile_templates()
    service = application.state.service
    application.state.figures = Figures(service)
    application.state.error_page = error_page
    for part in *PAGES, actions, assets, *([signing] if service.uses_tokens else []):
        application.include_router(part.router, include_in_schema=False)
