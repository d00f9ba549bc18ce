"""Pages, redirects and errors."""

import re
from collections.abc import Callable
from datetime import UTC
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

import jinja2
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from markupsafe import Markup, escape
from pydantic import validate_call

from ..capabilities import branches, notifications, projects
from ..core.access import User
from ..core.db import PAGE
from ..core.refusals import Refusal
from ..core.request_ids import request_id
from . import sessions
from .sessions import ROOT

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def url(path: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value}
    return ROOT + path + (f"?{urlencode(given)}" if given else "")


def _prose(message: str) -> Markup:
    """A refusal's message, without what only the API's users need."""
    message = re.sub(r"^(?:[\w.]+: )?Value error, (.)", lambda match: match[1].upper(), message)
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(message))))


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"url": url, "PAGE": PAGE}
_templates.filters |= {"prose": _prose, "moment": lambda at: f"{at.astimezone(UTC):%d %b %Y, %H:%M} UTC"}


@cache
def checked(route: Callable[..., Any]) -> Callable[..., Any]:
    """A route's function that checks its arguments as the API would, so that it can be given a form's fields."""
    return validate_call(route)


def render(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    values |= {"request": request, "csrf": sessions.csrf_token(request)}
    response = HTMLResponse(_templates.get_template(f"{template}.html").render(values), status, _HEADERS)
    if sessions.COOKIE not in request.cookies:
        sessions.set_cookie(request, response, sessions.cookie_of(request))
    return response


def screen(
    request: Request, template: str, project: UUID | None = None, branch: UUID | None = None, **values: Any
) -> Response:
    """A page in the frame, with the sections of the project, or of the branch's project."""
    user: User = request.state.user
    if branch:
        with user.session() as db:
            project = db.branch(branch).project
    if project:
        values["branches"] = found = branches.list_branches(user, project)
        values["branch"] = next(each for each in found if (each.id == branch if branch else each.name == "main"))
        values["project"] = own = next(each for each in projects.list_projects(user) if each.id == project)
        values |= {"translates": own.role != "viewer", "manages": own.role == "manager"}  # only to hide buttons
    unread = sum(not each.is_read for each in notifications.list_notifications(user))
    return render(request, template, user=user, unread=unread, **values)


def redirect(path: str, fragment: str = "", **query: object) -> Response:
    return RedirectResponse(url(path, **query) + fragment, 303)


def follow(operation: dict[str, UUID]) -> Response:
    return redirect(f"/operations/{operation['id']}")


def own_page(address: str) -> str:
    """Its path and query if it is a page of the panel, and otherwise the first page."""
    address = re.sub(r"^https?://[^/]*", "", address)
    return address if address.startswith(f"{ROOT}/") and address.isprintable() else f"{ROOT}/"


def error_page(request: Request, refusal: Refusal) -> Response:
    back = own_page(request.headers.get("Referer", ""))
    if refusal.code == "unauthenticated":
        return redirect("/sign-in", next=own_page(str(request.url)) if request.method == "GET" else back)
    return render(request, "error", refusal.status, refusal=refusal, back=back, request_id=request_id.get())
