"""The dashboard's cookies, and the CSRF token that shows that a form came from one of its own pages."""

import hmac
import secrets
from functools import partial
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response

from surefoot._admin.tokens import digest
from surefoot.web import bodies
from surefoot.web.caller import url
from surefoot.web.problems import Problem, invalid
from surefoot.web.requests import ROUTE

SESSION, NOTICE, _SEED = "surefoot_session", "surefoot_notice", "surefoot_csrf"


def _own_name(request: Request, name: str) -> str:
    """A browser shares cookies between the ports of a host, and between a path and those below it."""
    port = request.headers.get("host", "").rpartition(":")[2]
    place = (port if port.isdecimal() else "") + url(request, "")
    return f"{name}_{digest(place)[:8]}" if place else name


def get_cookie(request: Request, name: str) -> str:
    return request.cookies.get(_own_name(request, name), "")


def set_cookie(request: Request, response: Response, name: str, value: str, seconds: int | None = None) -> None:
    secure, path = request.url.scheme == "https", url(request, "") or "/"
    response.set_cookie(_own_name(request, name), value, seconds, path=path, secure=secure, httponly=True)


class Notice(NamedTuple):
    """What the next page says, once, of an action."""

    text: str
    is_refusal: bool = False
    about: str = ""  # the verb and the field that named its object: once a page offers that again, the notice goes

    def keep_in(self, request: Request, response: Response) -> None:
        # Escaped, these are still well within what a proxy allows for headers.
        text, about = self.text.encode(errors="replace")[:400], self.about.encode(errors="replace")[:300]
        fields = {"text": text, "refusal": "1" * self.is_refusal, "about": about}
        set_cookie(request, response, NOTICE, urlencode(fields), 60)

    @classmethod
    def of(cls, request: Request) -> "Notice | None":
        fields = dict(parse_qsl(get_cookie(request, NOTICE)))
        return cls(fields["text"], "refusal" in fields, fields.get("about", "")) if "text" in fields else None


class CsrfToken:
    """It is tied to the session, so a neighbouring site that can plant cookies still cannot make one.

    That of the sign-in form is not, since another tab may have replaced the session by the time it is sent.
    """

    def __init__(self, request: Request) -> None:
        self._request = request
        self._seed = get_cookie(request, _SEED) or secrets.token_urlsafe(24)
        session = "" if request.scope.get(ROUTE) == "/sign-in" else get_cookie(request, SESSION)
        self.value = digest(f"proof {self._seed} {session}")

    def keep_in(self, response: Response) -> None:
        if self._seed != get_cookie(self._request, _SEED):
            set_cookie(self._request, response, _SEED, self._seed)


async def read_form(request: Request) -> FormData:
    try:
        parse = partial(parse_qsl, keep_blank_values=True, max_num_fields=1000)
        form = FormData([*await bodies.read_aside(await bodies.read_text(request), parse)])
    except ValueError:
        raise invalid("body", "has too many fields") from None
    is_ours = request.headers.get("sec-fetch-site", "same-origin") == "same-origin"
    if not (is_ours and hmac.compare_digest(digest(str(form.get("csrf"))), digest(CsrfToken(request).value))):
        raise Problem(403, "csrf", "this form is from an earlier session, or from another site: go back and try again")
    return form
