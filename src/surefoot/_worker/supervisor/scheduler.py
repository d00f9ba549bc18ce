"""Firing schedules in batches, by the database's clock: those of this worker's code, and those made at run time."""

import asyncio
import logging
import math
from collections.abc import Callable, Sequence
from time import monotonic

from surefoot._app.manifest import ScheduleSpec, sealed_job
from surefoot._client import cron
from surefoot._common import logs
from surefoot._db import schedules
from surefoot._db.runs import Renewal
from surefoot._db.schedules import Due, Firing, Plan
from surefoot._db.session import Session
from surefoot._worker.loops import Bell
from surefoot.errors import SurefootError

log = logging.getLogger("surefoot")

_BATCH = 1000
_PLANS_PER_TURN, _LINES_PER_TURN = 50, 250  # of the event loop, which also renews the lease
_LONGEST_SLEEP = 30.0  # this host's clock may run differently, or stand still
_GATHERING = 0.05  # between batches that are not full
_PAUSE_IF_HELD_UP = 0.25  # by the barrier, or by an open transaction
_PAUSE_IF_REFUSED = 5.0
_BACKUP_PLACES, _BACKUP_LAG = 4, 0.5  # the next two in line look a moment later, in case the watchers are gone
_TIMER_SLACK = 0.002  # a timer may ring this early


class Scheduler:
    """The workers that watch for a team's jobs also fire its schedules."""

    def __init__(
        self, session: Session, app_path: str, specs: Sequence[ScheduleSpec], on_fired: Callable[[], None]
    ) -> None:
        self.is_behind = False
        self._session = session
        self._app_path = app_path
        self._specs = {spec["name"]: spec for spec in specs}
        self._on_fired = on_fired
        self._own_due = dict.fromkeys(self._specs, 0.0)  # by `monotonic`, as is the next
        self._stored_due = 0.0
        self._lag = 0.0
        self._bell = Bell()

    def follow(self, renewal: Renewal) -> None:
        lag = 0 if renewal.watches else _BACKUP_LAG if renewal.place < _BACKUP_PLACES else math.inf
        if lag < self._lag:
            self._bell.ring()
        self._lag = lag

    def expect(self, seconds: float | None) -> None:
        """The next tick of the schedules that are not in code. `advance` tells of it, so it needs no polling."""
        due = math.inf if seconds is None else monotonic() + seconds
        if due < self._stored_due - _GATHERING:
            self._bell.ring()
        self._stored_due = due

    async def tick(self) -> None:
        wait = min([self._stored_due, *self._own_due.values()]) + self._lag - monotonic()
        if wait > 0:
            await self._bell.wait(None if wait == math.inf else wait + _TIMER_SLACK)
            return
        has_acted = await self.fire()
        if not self.is_behind:
            await asyncio.sleep(_GATHERING if has_acted else _PAUSE_IF_HELD_UP)

    async def fire(self) -> bool:
        """Deal with one batch. Returns false if all that is due was held up."""
        now = monotonic()
        own = {name: self._specs[name] for name, due in self._own_due.items() if due <= now}
        due = await schedules.due(self._session, self._app_path, own.values(), _BATCH)
        read_at = monotonic()
        plans: list[Plan] = []
        own_ticks: dict[str, str] = {}  # names by id
        own_due = dict.fromkeys(own, read_at + _LONGEST_SLEEP)
        for count, group in enumerate(due, 1):
            if (name := group.name_in_code) is None:
                plans.append(plan := cron.plan(group))
                if "error" in plan:
                    message = "%(count)d schedule(s) will be tried again, as `surefoot schedules` shows: %(why)s"
                    log.warning(message, {"count": len(group.ids), "why": plan["error"]})
            else:
                own_plan, next_in = await self._plan_own(self._specs[name], group)
                if own_plan:
                    plans.append(own_plan)
                    own_ticks[group.ids[0]] = name
                own_due[name] = read_at + min(next_in, _LONGEST_SLEEP)
            if count % _PLANS_PER_TURN == 0:
                await asyncio.sleep(0)
        firings = await schedules.fire(self._session, due[0].now, plans) if plans else []
        await self._report(firings)

        # Only another look tells a tick that some other worker has fired from one that is held up.
        outcomes = {firing.id: firing for firing in firings}
        for its_id, name in own_ticks.items():
            if (firing := outcomes.get(its_id)) is None or firing.job_id is None:
                own_due[name] = monotonic() + (_PAUSE_IF_REFUSED if firing and firing.error else _PAUSE_IF_HELD_UP)
        self._own_due |= own_due
        self.expect(await schedules.next_tick_in(self._session))
        stored = sum(len(group.ids) for group in due if group.name_in_code is None)
        self.is_behind = stored > _BATCH // 2 and self._stored_due <= monotonic()
        return bool(firings) or self._stored_due > now

    async def _plan_own(self, spec: ScheduleSpec, due: Due) -> tuple[Plan | None, float]:
        """A plan if a tick is due, and the seconds until the next. Both go by this worker's code."""
        plan = cron.plan(due._replace(expression=spec["expression"], tz=spec["tz"]))
        next_in = (plan["due_at"] - due.now).total_seconds()
        if "tick" not in plan:
            return None, next_in
        try:
            return plan | await sealed_job(spec, awaited=True), next_in
        except SurefootError as error:
            _warn(spec["name"], logs.trouble(error))
            return None, _PAUSE_IF_REFUSED

    async def _report(self, firings: Sequence[Firing]) -> None:
        if any(firing.job_id for firing in firings):
            self._on_fired()
        for start in range(0, len(firings), _LINES_PER_TURN):
            with logs.together():
                for firing in firings[start : start + _LINES_PER_TURN]:
                    _log(firing)
            await asyncio.sleep(0)


def _log(firing: Firing) -> None:
    if firing.error:
        _warn(firing.name, firing.error)
    elif firing.job_id and log.isEnabledFor(logging.INFO):
        fields = {"job_id": firing.job_id, "kind": firing.kind, "schedule": firing.name}
        logs.log_often(logging.INFO, "job %(job_id)s enqueued kind=%(kind)s schedule=%(schedule)s", fields)


def _warn(name: str, why: str) -> None:
    log.warning("schedule %(schedule)s did not fire, and will be tried again: %(why)s", {"schedule": name, "why": why})
