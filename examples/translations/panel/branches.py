"""Branches and releases."""

from uuid import UUID

from fastapi import APIRouter, Request, Response

from ..capabilities import branches, releases
from ..core.web import Page
from .rendering import checked, follow, screen
from .sessions import Fields, Visitor

router = APIRouter()


@router.get("/projects/{project}/branches")
def show_branches(request: Request, _: Visitor, project: UUID) -> Response:
    return screen(request, "branches", project)


@router.post("/branches")
def create_branch(user: Visitor, form: Fields) -> Response:
    return follow(checked(branches.request_branch)(user, **form))


@router.post("/comparisons")
def compare(user: Visitor, form: Fields) -> Response:
    return follow(checked(branches.request_comparison)(user, **form))


@router.post("/branches/{branch}/delete")
def delete_branch(user: Visitor, branch: UUID, _: Fields) -> Response:
    return follow(branches.request_deletion(user, branch))


@router.get("/projects/{project}/releases")
def show_releases(request: Request, user: Visitor, project: UUID, page: Page = 0) -> Response:
    return screen(request, "releases", project, rows=releases.list_releases(user, project, page), page=page)


@router.post("/releases")
def release(user: Visitor, form: Fields) -> Response:
    return follow(checked(releases.request_release)(user, **form))
