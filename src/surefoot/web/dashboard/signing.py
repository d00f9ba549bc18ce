"""Signing in with an admin's token. The browser keeps only a session of that token's."""

import secrets

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import Response

from surefoot._admin.tokens import digest, session_digest
from surefoot._db import tokens
from surefoot.web.dashboard import cookies
from surefoot.web.dashboard.addresses import local, with_query
from surefoot.web.dashboard.rendering import render
from surefoot.web.dashboard.routing import OpenPage, redirect
from surefoot.web.problems import Problem
from surefoot.web.requests import report
from surefoot.web.service import Service

router = APIRouter(route_class=OpenPage)

_SESSION_SECONDS = 12 * 3600
_COOKIE_SECONDS = 30 * 24 * 3600  # it outlives its session, so that the next visit can be told why that has ended
_WHY = {
    "expired": "Your session has expired.",
    "revoked": "You were signed out, since your token was revoked.",
    "token_expired": "You were signed out, since your token has expired.",
}


@router.get("/sign-in")
async def ask_for_token(request: Request, next: str = "/", why: str = "", undone: bool = False) -> Response:
    reason = _WHY.get(why, "You are not signed in." if undone else "")
    refusal = f"{reason} The action was not carried out." if undone else reason
    return render(request, "sign_in", next=next, refusal=refusal)


@router.post("/sign-in")
async def sign_in(request: Request) -> Response:
    service, form = Service.of(request), await cookies.read_form(request)
    token, session = str(form.get("token", "")).strip(), secrets.token_hex(32)
    access = await service.access_for(token)
    if not (
        access
        and access.operates
        and await tokens.open_session(service.pool, digest(token), session_digest(session), _SESSION_SECONDS)
    ):
        refusal = (
            Problem(403, "admin_only", "This needs an admin's token that is limited to no tenant or kind.")
            if access and not access.operates
            else Problem(401, "unauthorized", "That token is not valid. It may have expired or been revoked.")
        )
        report(request.scope, refusal)
        wanted = local(form.get("next"))
        address = with_query("/sign-in", {"next": wanted})
        return render(request, "sign_in", refusal.status, next=wanted, refusal=refusal.detail, address=address)
    await _close_session(request)  # an earlier one, which signing out could no longer reach
    response = redirect(request, form.get("next"))
    cookies.set_cookie(request, response, cookies.SESSION, session, _COOKIE_SECONDS)
    return response


@router.post("/sign-out")
async def sign_out(request: Request) -> Response:
    response = redirect(request, "/sign-in")
    if cookies.get_cookie(request, cookies.SESSION):  # or else another tab has signed out
        await cookies.read_form(request)
        await _close_session(request)
        cookies.set_cookie(request, response, cookies.SESSION, "", 0)
    return response


async def _close_session(request: Request) -> None:
    if session := cookies.get_cookie(request, cookies.SESSION):
        await tokens.close_session(Service.of(request).pool, session_digest(session))
