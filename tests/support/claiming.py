"""Claiming as a supervisor does, on a connection of the test's, and counting what that reads."""

import math

from surefoot._app.manifest import task_specs
from surefoot._db import runs
from surefoot._db.link import BlockingLink
from surefoot._db.session import blocking
from surefoot._worker.claiming.claims import in_turn
from surefoot._worker.claiming.lanes import Lanes
from surefoot._worker.claiming.planner import Capacity, plan_claim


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

    def scan(self, page=32):
        turns = self._lanes.turns
        self._lanes.update(
            blocking(runs.scan(self._session, self._worker_id, turns, page, self._lanes.isolated_kinds)), turns
        )
        return self._lanes

    def claim(self, count, budget=2**30):
        """The ids and tokens of the jobs claimed, from the lanes as last scanned."""
        if not self._lanes:
            self._lanes.assume_refilled()
        plan = plan_claim(self._lanes, Capacity(count, count, math.inf, {}))
        rows, yields = blocking(runs.claim(self._session, self._worker_id, plan.picks, budget))
        self._lanes.advance(plan.lanes, yields)
        return [(job_id, row.token) for row in in_turn(plan.lanes, rows) for job_id in row.ids]

    def succeed(self, claimed):
        by_token = {}
        for job_id, token in sorted(claimed):
            by_token.setdefault(token, []).append(job_id)
        return blocking(runs.succeed(self._session, [(t, ids, ["null"] * len(ids)) for t, ids in by_token.items()]))

    def drain(self, count=16):
        """Claim and finish jobs until none can start, and give their ids."""
        done = []
        while True:
            self.scan()
            claimed = self.claim(count)
            self.succeed(claimed)
            done += [job_id for job_id, _ in claimed]
            if not (claimed or self._lanes.needs_scan):
                return done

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
