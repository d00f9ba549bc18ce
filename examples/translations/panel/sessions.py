"""Who a browser is signed in as, and whether a form came from one of our pages."""

import hmac
import secrets
from collections.abc import AsyncIterator
from datetime import timedelta
from typing import Annotated, Any

from fastapi import Depends, Request, Response

from ..core.access import User
from ..core.refusals import Refusal
from ..core.settings import signature

ROOT = "/panel"
COOKIE = "translations_session"
LIFETIME = timedelta(days=14)
_HAS_SESSION = """
    (id, token_hash) in (select member, token_hash from sessions where cookie_hash = sha256(%s) and expires_at > now())
"""


def cookie_of(request: Request) -> str:
    """A browser that has none is given one with its first page, so that signing in has a CSRF token too."""
    if not hasattr(request.state, "cookie"):
        request.state.cookie = request.cookies.get(COOKIE) or secrets.token_urlsafe(32)
    return str(request.state.cookie)


def set_cookie(request: Request, response: Response, value: str) -> None:
    age, secure = int(LIFETIME.total_seconds()), request.url.scheme == "https"
    response.set_cookie(COOKIE, value, age, path=ROOT, secure=secure, httponly=True, samesite="lax")


def csrf_token(request: Request) -> str:
    return signature("csrf", cookie_of(request))


def begin(token: str) -> str:
    """A new session's cookie."""
    user = User.of(token)
    cookie = f"{user.tenant}.{secrets.token_urlsafe(32)}"
    with user.session() as db:
        db.run("delete from sessions where expires_at < now()")
        db.run(
            """
            insert into sessions (cookie_hash, member, token_hash, expires_at)
            values (sha256(%s), %s, sha256(%s), now() + %s)
            """,
            *(cookie.encode(), user.id, token.encode(), LIFETIME),
        )
    return cookie


def end(request: Request, user: User) -> None:
    with user.session() as db:
        db.run("delete from sessions where cookie_hash = sha256(%s)", cookie_of(request).encode())


def _signed_in(request: Request) -> User:
    request.state.user = user = User.of(cookie_of(request), _HAS_SESSION)
    return user


Visitor = Annotated[User, Depends(_signed_in)]


async def _fields(request: Request) -> AsyncIterator[dict[str, Any]]:
    async with request.form(max_part_size=2**22) as form:
        if not hmac.compare_digest(str(form.get("csrf")).encode(), csrf_token(request).encode()):
            raise Refusal("stale_form", "This form is out of date, or from another site. Open the page again.", 403)
        yield {name: value for name, value in form.items() if value != "" and name != "csrf"}


# The only way to read a form, so none goes unchecked. Blank fields are left out. Put it after the `Visitor`.
Fields = Annotated[dict[str, Any], Depends(_fields)]
