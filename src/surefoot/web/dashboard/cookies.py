"""The dashboard's cookies, and the CSRF token that shows that a form came from one of its own pages."""

import hmac
import secrets
from functools import partial
from urllib.parse import parse_qsl

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response

from surefoot._admin.tokens import digest
from surefoot.web import bodies
from surefoot.web.caller import url
from surefoot.web.problems import Problem, invalid

SESSION, NOTICE, _SEED = "surefoot_session", "surefoot_notice", "surefoot_csrf"


def set_cookie(request: Request, response: Response, name: str, value: str, seconds: int | None = None) -> None:
    secure = request.url.scheme == "https"
    response.set_cookie(name, value, seconds, path=url(request, "") or "/", secure=secure, httponly=True)


class CsrfToken:
    """It is tied to the session, so a neighbouring site that can plant cookies still cannot make one."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._seed = request.cookies.get(_SEED) or secrets.token_urlsafe(24)
        self.value = digest(f"proof {self._seed} {request.cookies.get(SESSION, '')}")

    def keep_in(self, response: Response) -> None:
        if self._seed != self._request.cookies.get(_SEED):
            set_cookie(self._request, response, _SEED, self._seed)


async def read_form(request: Request) -> FormData:
    try:
        parse = partial(parse_qsl, keep_blank_values=True, max_num_fields=1000)
        form = FormData([*await bodies.read_aside(await bodies.read_text(request), parse)])
    except ValueError:
        raise invalid("body", "has too many fields") from None
    is_ours = request.headers.get("sec-fetch-site", "same-origin") == "same-origin"
    if not (is_ours and hmac.compare_digest(digest(str(form.get("csrf"))), digest(CsrfToken(request).value))):
        raise Problem(403, "csrf", "this form is out of date, or from another site: go back, reload it and try again")
    return form
