"""From a template to a response. All that is put into a page is escaped, and the page may run only its own script."""

import secrets
from functools import partial
from typing import Any

import jinja2
from starlette.requests import Request
from starlette.responses import Response

from surefoot._admin import words
from surefoot._admin.verbatim import to_json
from surefoot._client.control import version
from surefoot.web.caller import CALLER, url
from surefoot.web.dashboard import assets, cookies, display
from surefoot.web.dashboard.addresses import came_from, own_path, with_query
from surefoot.web.problems import Problem
from surefoot.web.requests import ID
from surefoot.web.service import Service

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
}

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("surefoot.web.dashboard"),
    autoescape=True,
    finalize=display.visible,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
for _filter in (
    *(words.counted, words.duration, words.instant, words.progress_text, words.some_of, to_json),
    *(display.abridged, version),
    *(display.age, display.compact, display.complaint, display.indented, display.number, display.percent),
    *(display.rate, display.share),
):
    _templates.filters[_filter.__name__] = _filter
_templates.globals["nonce"] = partial(secrets.token_urlsafe, 9)


def render(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    token, caller = cookies.CsrfToken(request), request.scope.get(CALLER)
    notice = None if "x-refresh" in request.headers else cookies.Notice.of(request)
    page = _templates.get_template(f"{template}.html").render(
        {"needing": None} | values,
        url=partial(_link, request),
        asset=lambda name: url(request, assets.path_of(name)),
        here=own_path(request),
        was_posted=request.method == "POST",
        csrf=token.value,
        who=caller.access.name if caller else None,
        can_sign_out=Service.of(request).uses_tokens,
        notice=notice,
    )
    response = Response(page, status, _HEADERS, "text/html")
    token.keep_in(response)
    if notice:
        cookies.set_cookie(request, response, cookies.NOTICE, "", 0)
    return response


def error_page(request: Request, problem: Problem) -> Response:
    back, is_mistyped = came_from(request), request.method == "GET" and problem.status in (405, 422)
    response = render(
        request,
        "error",
        problem.status,
        title="This address is not valid" if is_mistyped else problem.title.capitalize(),
        problem=problem,
        request_id=request.scope[ID],
        was_action=request.method == "POST" and not own_path(request).startswith("/sign-"),
        back="/" if back == own_path(request) and request.method == "GET" else back,
        address=back,
    )
    response.headers.update(problem.headers)
    return response


def _link(request: Request, path: str, /, **query: object) -> str:
    return url(request, with_query(path, query))


def compile_templates() -> None:
    """So that no request waits for it."""
    for name in _templates.list_templates():
        _templates.get_template(name)
