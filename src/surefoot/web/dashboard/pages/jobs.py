"""The list of jobs, and its search."""

import contextlib
import re
from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, Literal
from uuid import UUID

from fastapi import APIRouter
from starlette.responses import Response

from surefoot._common import validation
from surefoot._db import jobs, overview, search
from surefoot._states import State
from surefoot.web import problems
from surefoot.web.caller import Known
from surefoot.web.dashboard import offers
from surefoot.web.dashboard.pages.frame import page
from surefoot.web.dashboard.pages.pasting import trimmed
from surefoot.web.dashboard.routing import ClosedPage, redirect
from surefoot.web.service import Service

router = APIRouter(route_class=ClosedPage)

_ROWS = 50
_SEARCH_SECONDS = 0.08
_SPANS = {
    "15m": ("15 minutes", timedelta(minutes=15)),
    "1h": ("hour", timedelta(hours=1)),
    "24h": ("24 hours", timedelta(days=1)),
    "7d": ("7 days", timedelta(days=7)),
}
_WHOLE_ID = re.compile("[0-9a-f]{8}(?:-?[0-9a-f]{4}){4}[0-9a-f]{8}")
_PART_OF_ID = re.compile("[0-9a-f][0-9a-f-]{5,34}")


@router.get("/jobs")
async def list_jobs(
    caller: Known,
    state: str = "",
    kind: str = "",
    queue: str = "",
    tenant: str = "",
    key: str = "",
    code: str = "",
    id: str = "",
    within: str = "",
    since: str = "",
    until: str = "",
    due: Literal["now", "later"] | None = None,
    parent: UUID | None = None,
    before: UUID | None = None,
) -> Response:
    service, now = caller.service, await overview.now(caller.service.pool)
    texts = {"kind": kind, "queue": queue, "tenant": tenant, "key": key, "code": code}
    named = {name: await _as_meant(service, name, text) for name, text in texts.items() if trimmed(text)}
    others = {"state": state, "id": id, "within": within, "since": since, "until": until, "due": due, "parent": parent}
    given = named | {name: trimmed(str(value)) for name, value in others.items() if value}

    where: dict[str, Any] = named | _period(given, now) | _id_filter(given.get("id", ""))
    if len(where.get("ids", ())) == 1:  # its page also says if it has been deleted
        return redirect(caller.request, f"/jobs/{where['ids'][0]}")
    if state:
        if state not in set(State):
            raise problems.invalid("state", f"must be one of {', '.join(State)}")
        where["states"] = [state]
    if due:
        where["due"] = due
    if parent:
        where["parent_id"] = str(parent)

    ids, resume = await service.search(where, str(before) if before else None, _ROWS, _SEARCH_SECONDS)
    # The last 12 digits of an id are random, so they are as good as all of it.
    if id and len(ids) == 1 and not before and (resume is None or where.get("in_id", "").endswith(ids[0][-12:])):
        return redirect(caller.request, f"/jobs/{ids[0]}")
    tasks, found = await jobs.task_queues(service.pool), await search.summaries(service.pool, ids)
    return await page(
        caller,
        "jobs",
        jobs=found,
        offers=await offers.for_jobs(service.pool, found),
        given=given,
        states=list(State),
        spans={name: words for name, (words, _) in _SPANS.items()},
        tasks=tasks,
        doubts=[] if ids else [*_doubt("kind", named, tasks), *_doubt("queue", named, tasks.values())],
        is_no_id=where.get("ids") == [],
        before=before,
        resume=resume,
        searched_to=_made_at(resume) if resume and len(ids) < _ROWS else None,
        now=now,
    )


async def _as_meant(service: Service, name: str, text: str) -> str:
    """Without the spaces that pasting adds, unless some job really has them."""
    bare = trimmed(validation.label(name, text))
    if bare != text and (await service.search({name: text}, None, 1, _SEARCH_SECONDS / 4))[0]:
        return text
    return bare


def _id_filter(typed: str) -> dict[str, Any]:
    """For text with an id in it, such as a job's address, or a part of an id such as the one that lists show."""
    text = typed.strip("….\"'").lower()
    if whole := _WHOLE_ID.findall(text):
        return {"ids": [str(UUID(each)) for each in dict.fromkeys(whole)]}
    return {"in_id": text} if _PART_OF_ID.fullmatch(text) else {"ids": []} if typed else {}


def _period(given: dict[str, str], now: datetime) -> dict[str, str]:
    bounds = {name: _instant(name, given[name]) for name in ("since", "until") if given.get(name)}
    if within := given.get("within"):
        if within not in _SPANS:
            raise problems.invalid("within", f"must be one of {', '.join(_SPANS)}")
        start = now - _SPANS[within][1]
        bounds["since"] = max(start, bounds.get("since", start))
    return {name: validation.instant(name, moment) for name, moment in bounds.items()}


def _instant(name: str, text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise problems.invalid(name, "must be a time such as 2026-03-01T14:30") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _doubt(what: str, named: dict[str, str], published: Collection[str]) -> Iterator[str]:
    """Any job may name a queue or kind of its own, so a search for a mistyped one can take long to come up empty."""
    if (given := named.get(what)) and given not in published:
        yield f"No published task has the {what} {given[:200]!r}{validation.suggestion(given, published) or '.'}"


def _made_at(job_id: str) -> datetime | None:
    with contextlib.suppress(ValueError, OverflowError):
        return datetime.fromtimestamp((UUID(job_id).int >> 80) / 1000, UTC)
    return None
