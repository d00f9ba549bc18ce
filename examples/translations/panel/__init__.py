"""The translators' screens. Each calls the functions of the API's routes, which have the rules and check the roles."""

from pathlib import Path

from fastapi.staticfiles import StaticFiles

from ..core.web import service
from . import account, branches, editor, files, operations, projects
from .rendering import error_page
from .sessions import ROOT

__all__ = ["ROOT", "error_page", "panel"]

panel = service("Panel", error_page, openapi_url=None)
for screens in account, projects, editor, files, branches, operations:
    panel.include_router(screens.router)
panel.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
