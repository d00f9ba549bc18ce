"""Signing in and out, notifications and settings."""

from uuid import UUID

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from ..capabilities import assistance, notifications, projects
from ..core.refusals import Refusal
from ..core.web import Page
from . import sessions
from .rendering import checked, own_page, redirect, render, screen
from .sessions import Fields, Visitor

router = APIRouter()


@router.get("/sign-in")
def show_sign_in(request: Request, next: str = "") -> Response:
    return render(request, "sign_in", next=next)


@router.post("/sign-in")
def sign_in(request: Request, form: Fields) -> Response:
    next = own_page(str(form.get("next")))
    try:
        cookie = sessions.begin(str(form.get("token", "")).strip())
    except Refusal:
        return render(request, "sign_in", 401, next=next, refused=True)
    sessions.set_cookie(request, response := RedirectResponse(next, 303), cookie)
    return response


@router.post("/sign-out")
def sign_out(request: Request, user: Visitor, _: Fields) -> Response:
    sessions.end(request, user)
    return redirect("/sign-in")


@router.get("/notifications")
def show_notifications(request: Request, user: Visitor, page: Page = 0) -> Response:
    names = {project.id: project.name for project in projects.list_projects(user)}
    rows = notifications.list_notifications(user, page)
    return screen(request, "notifications", rows=rows, page=page, names=names, news=notifications.NEWS)


@router.post("/notifications/{id}/read")
def mark_read(user: Visitor, id: UUID, _: Fields) -> Response:
    notifications.mark_read(user, id)
    return redirect("/notifications")


@router.get("/settings")
def show_settings(request: Request, _: Visitor) -> Response:
    return screen(request, "settings")


@router.post("/mail")
def choose_mail(user: Visitor, form: Fields) -> Response:
    notifications.choose_mail(user, "wanted" in form)
    return redirect("/settings", saved=1)


@router.post("/provider")
def set_provider_key(user: Visitor, form: Fields) -> Response:
    checked(assistance.set_provider_key)(user, key=form.get("key"))
    return redirect("/settings", saved=1)
