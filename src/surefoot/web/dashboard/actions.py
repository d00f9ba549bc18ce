"""Changing jobs from the dashboard. Whatever cannot be taken back, or touches many jobs, is confirmed first."""

from typing import Any, Literal
from uuid import UUID

from fastapi import APIRouter
from pydantic import AwareDatetime, BaseModel, Json, ValidationError
from starlette.responses import Response

from surefoot._admin.bulk import Sweep
from surefoot._client.control import ACTIONS, Action, Command
from surefoot._common import validation
from surefoot._db import search
from surefoot._db.actions import Verb
from surefoot._db.search import Summary
from surefoot.web import bodies, problems
from surefoot.web.caller import Caller, Known
from surefoot.web.dashboard import cookies
from surefoot.web.dashboard.pages.frame import figures_of, page
from surefoot.web.dashboard.routing import ClosedPage, local, redirect

router = APIRouter(route_class=ClosedPage)

_MOST_COUNTED = 10_000
_COUNT_SECONDS = 0.1


class _Group(BaseModel):
    state: Literal["failed", "uncertain"]
    kind: str
    code: str
    ended_by: AwareDatetime  # jobs that joined the group after it was shown are left alone


class _Order(BaseModel):
    verb: Verb
    ids: list[UUID]
    group: Json[_Group] | None = None
    result: str = ""
    confirmed: bool = False
    back: str = "/"

    @property
    def action(self) -> Action:
        return ACTIONS[self.verb]

    @property
    def where(self) -> dict[str, Any]:
        if (group := self.group) is None:
            return self.action.narrow({"ids": list(map(str, self.ids))})
        if group.state not in self.action.states:
            raise problems.invalid("verb", f"does not apply to {group.state} jobs")
        texts = {"kind": validation.label("kind", group.kind), "code": validation.label("code", group.code)}
        return self.action.narrow(
            {"states": [group.state], "ended_by": validation.instant("ended_by", group.ended_by), **texts}
        )


@router.post("/jobs")
async def change(caller: Known) -> Response:
    form = await cookies.read_form(caller.request)
    try:
        order = _Order.model_validate({**form, "ids": form.getlist("id")})
    except ValidationError as error:
        raise problems.invalid_fields(error.errors(include_url=False, include_input=False)) from None
    if order.result.strip() and (order.verb != "succeeded" or len(order.ids) != 1 or order.group):
        raise problems.invalid("result", "only one job that is resolved as succeeded can be given one")
    if not (order.ids or order.group):
        return redirect(caller.request, order.back, "Select some jobs first.")
    job = await caller.reach(str(order.ids[0])) if len(order.ids) == 1 and not order.group else None
    if not (order.confirmed or (job and order.verb == "retry")):
        return await _ask(caller, order, job, form.get("group"))
    try:
        notice = await (_change_one(caller, order, job) if job else _change_many(caller, order))
    finally:
        figures_of(caller).forget()
    is_gone = job and order.verb == "delete" and str(job.id) in order.back
    return redirect(caller.request, "/jobs" if is_gone else order.back, notice)


async def _ask(caller: Caller, order: _Order, job: Summary | None, group: object) -> Response:
    ids, more = await caller.service.search(order.where, None, _MOST_COUNTED, _COUNT_SECONDS)
    return await page(
        caller,
        "confirm",
        order=order,
        group=group,
        back=local(order.back),
        job=job,
        count=len(ids),
        is_counted=more is None,
        some=await search.summaries(caller.service.pool, ids[:5]),
    )


async def _change_one(caller: Caller, order: _Order, job: Summary) -> str:
    await caller.command(job, order.verb, order.result if order.verb == "succeeded" else "null")
    return f"{order.action.past} 1 job."


async def _change_many(caller: Caller, order: _Order) -> str:
    pool = caller.service.pool
    sweep = Sweep(Command(order.verb, act=caller.act()), order.where)
    await sweep.pick(pool)
    for batch in sweep.batches:
        await sweep.apply(pool, batch)
    return f"{sweep.report} Of the others, {order.action.refusal}." if sweep.refused else sweep.report


@router.post("/queues")
async def pause(caller: Known) -> Response:
    form = await cookies.read_form(caller.request)
    queue, paused = bodies.parse(str(form.get("queue")), "queue"), form.get("verb") == "pause"
    await caller.set_paused(queue, paused)
    figures_of(caller).forget()
    return redirect(caller.request, form.get("back"), "Paused the queue." if paused else "Resumed the queue.")
