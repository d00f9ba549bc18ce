"""Projects and their members."""

from uuid import UUID

from fastapi import APIRouter, Request, Response

from ..capabilities import branches, projects
from .rendering import checked, redirect, screen
from .sessions import Fields, Visitor

router = APIRouter()


@router.get("/")
def show_projects(request: Request, user: Visitor) -> Response:
    return screen(request, "projects", rows=projects.list_projects(user))


@router.post("/projects")
def create_project(user: Visitor, form: Fields) -> Response:
    made = checked(projects.create_project)(user, name=form.get("name"))
    return redirect(f"/branches/{made['main']}")


@router.get("/projects/{project}")
def open_project(user: Visitor, project: UUID) -> Response:
    main = next(branch for branch in branches.list_branches(user, project) if branch.name == "main")
    return redirect(f"/branches/{main.id}")


@router.get("/projects/{project}/members")
def show_members(request: Request, user: Visitor, project: UUID) -> Response:
    return screen(request, "members", project, rows=projects.list_members(user, project))


@router.post("/projects/{project}/members")
def set_role(user: Visitor, project: UUID, form: Fields) -> Response:
    checked(projects.set_role)(user, project, user=form.get("user"), membership={"role": form.get("role")})
    has_left = form["user"] == str(user.id) and "role" not in form
    return redirect("/" if has_left else f"/projects/{project}/members", saved=1)
