"""Leaving the watch for new jobs to others, so that a job does not wake a whole fleet.

Workers that may run the same jobs are a team, and `renew` picks about two of each team to watch. The rest stand by.
"""

from surefoot._db import runs
from surefoot._db.runs import Renewal
from surefoot._db.session import Session
from surefoot._worker.database.lease import Lease
from surefoot._worker.loops import Bell, Bells
from surefoot._worker.supervisor.claimer import Claimer

_POLL_IF_LISTENING, _POLL_IF_DEAF, _POLL_IF_STANDING_BY = 0.5, 0.2, 30.0
_GLANCE_PER_PLACE, _RAREST_GLANCE = 0.2, 1.0


class Standby:
    """Those who watch may be full, frozen or dead, so a worker that stands by still looks for what they have left."""

    def __init__(self, session: Session, lease: Lease, claimer: Claimer, bells: Bells) -> None:
        self._session = session
        self._lease = lease
        self._claimer = claimer
        self._bells = bells
        self._pause: float | None = None  # between glances; none while this worker watches
        self._relieved = Bell()

    def follow(self, renewal: Renewal, listens: bool) -> None:
        if renewal.watches:
            self._pause, longest = None, _POLL_IF_LISTENING if listens else _POLL_IF_DEAF
        else:
            if self._pause is None:
                self._relieved.ring()
            # The first in line look more often, so that a small team too starts a job soon when its watchers are full.
            self._pause = min(max(renewal.place - 1, 1) * _GLANCE_PER_PLACE, _RAREST_GLANCE)
            longest = _POLL_IF_STANDING_BY
        self._claimer.listens = listens
        self._bells.claiming.limit(longest)
        self._bells.advancing.limit(longest)

    async def glance(self) -> None:
        await self._relieved.wait(self._pause)
        if self._pause is None or not self._claimer.has_room():
            return
        has_jobs, is_overdue = await runs.glance(self._session, self._lease.worker_id)
        if has_jobs:
            self._bells.on_jobs()
        if is_overdue:
            self._bells.advancing.bell.ring()
