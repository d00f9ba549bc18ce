"""Claiming as a supervisor does, on a connection of the test's, and counting what that reads."""

import math

from surefoot.db import runs
from surefoot.db.link import BlockingLink
from surefoot.db.session import blocking
from surefoot.manifest import task_specs
from surefoot.worker.supervisor.lanes import Lanes, Room


class Claimant:
    def __init__(self, conn, app, worker_id=1, queues=()):
        self.conn = conn
        self._session = BlockingLink(conn)
        self._worker_id = worker_id
        specs = task_specs(app)
        self._lanes = Lanes({spec["kind"]: spec for spec in specs}, capped=[])
        with conn.transaction():
            blocking(runs.publish(self._session, "app", specs, []))
            blocking(runs.register(self._session, worker_id, 600, "host", 1, list(queues), specs))

    def survey(self):
        self._lanes.update(blocking(runs.survey(self._session, self._worker_id, 0)))

    def claim(self, count, budget=2**30):
        """The ids and tokens of the jobs claimed, from the lanes as last surveyed."""
        if not self._lanes:
            self._lanes.assume_refilled()
        plan = self._lanes.plan(Room(count, count, math.inf, {}))
        rows, with_more = blocking(runs.claim(self._session, self._worker_id, plan.picks, budget))
        self._lanes.advance(plan, rows, with_more)
        if with_more and not rows:
            return self.claim(count, budget)
        return [(job_id, row.token) for row in rows for job_id in row.ids]

    def succeed(self, claimed):
        return blocking(runs.succeed(self._session, [(*run, "null") for run in claimed]))

    def pages_read(self, action):
        counted = (
            "select sum(pg_stat_get_xact_blocks_fetched(oid)) from pg_class"
            " where relnamespace = 'surefoot'::regnamespace"
        )
        with self.conn.transaction():
            [(before,)] = self.conn.execute(counted)
            action()
            [(after,)] = self.conn.execute(counted)
        return int(after - before)
