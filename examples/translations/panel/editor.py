"""A branch's texts in two locales, side by side."""

from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Json, TypeAdapter

from ..capabilities import assistance, projects
from ..core import texts
from ..core.access import User
from ..core.refusals import Refusal
from ..core.web import Locale, Page, Search, Text
from .rendering import checked, follow, redirect, screen
from .sessions import Fields, Visitor

router = APIRouter()
_SHOWN = TypeAdapter(Json[tuple[Text, Text | None]])  # key and text. As JSON, since a form changes line ends


class View(BaseModel):
    source: Locale | None = None
    target: Locale | None = None
    search: Search = ""
    missing: bool = False
    page: Page = 0


class ChosenView(View):
    source: Locale
    target: Locale


@router.get("/branches/{branch}")
def show_texts(request: Request, user: Visitor, branch: UUID, view: Annotated[View, Query()]) -> Response:
    with user.session() as db:
        locales = texts.locales(db, db.branch(branch).id)
    view.source = view.source or ("en" if "en" in locales or len(locales) < 2 else locales[0])
    view.target = view.target or next((locale for locale in locales if locale != view.source), view.source)
    found = projects.list_translations(user, branch, **view.model_dump())
    locales = sorted({*locales, view.source, view.target})
    return screen(request, "texts", branch=branch, view=view.model_dump(), locales=locales, **found)


@router.post("/branches/{branch}", max_body_size=2**24)
def save_texts(
    request: Request, user: Visitor, branch: UUID, view: Annotated[ChosenView, Query()], form: Fields
) -> Response:
    """Each button saves every changed row, so nothing that was typed is lost."""
    shown = {name.removeprefix("row"): _SHOWN.validate_python(form[name]) for name in form if name.startswith("row")}
    typed = ((key, was, _as_typed(str(form.get(f"text{row}", "")), was)) for row, (key, was) in shown.items())
    entries = [
        projects.Entry(key=key, locale=view.target, text=text, was=was) for key, was, text in typed if text != was
    ]
    try:
        if entries:
            projects.edit_entries(user, branch, projects.Edit(entries=entries))
    except Refusal as refusal:
        rows = _drafts(user, branch, entries)
        return screen(
            request, "texts", branch=branch, status=refusal.status, view=view.model_dump(), rows=rows, refusal=refusal
        )
    if row := shown.get(form.get("suggest", "")):
        wish = assistance.Wish(key=row[0], source=view.source, target=view.target)
        return follow(assistance.request_suggestion(user, branch, wish))
    place = f"#row{form['save']}" if form.get("save") in shown else ""
    return redirect(f"/branches/{branch}", place, **view.model_dump(), saved=1)


def _as_typed(sent: str, was: str | None) -> str | None:
    """A browser sends every line end as CR LF, which is no edit."""
    text, old = (each.replace("\r\n", "\n").replace("\r", "\n") for each in (sent, was or ""))
    return was if text == old else (sent if "\r\n" in (was or "") else text) or None


def _drafts(user: User, branch: UUID, entries: list[projects.Entry]) -> list[dict[str, Any]]:
    """What was typed, beside what the branch has now."""
    with user.session() as db:
        db.branch(branch)
        return [
            {"key": entry.key, "target": texts.find(db, branch, entry.key, entry.locale), "draft": entry.text or ""}
            for entry in entries
        ]


@router.post("/branches/{branch}/keys")
def add_text(user: Visitor, branch: UUID, form: Fields) -> Response:
    entry = form | {"text": _as_typed(str(form.get("text", "")), None), "was": None}
    try:
        checked(projects.edit_entries)(user, branch, edit={"entries": [entry]})
    except Refusal as refusal:
        if refusal.code == "stale_text":
            raise Refusal("key_taken", "This key has a text in that locale. Search for it, and edit it.", 409) from None
        raise
    return redirect(f"/branches/{branch}", target=form["locale"], search=form["key"][:200], saved=1)
