"""Makes each call on both the SQL functions and the model, and compares the two after every step."""

import itertools
import json
from collections import Counter
from dataclasses import dataclass

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from surefoot._client.options import Job as NewJob
from surefoot._db import jobs, runs, steps
from surefoot._db.jobs import Batches, enqueue
from surefoot._db.link import BlockingLink
from surefoot._db.session import blocking
from surefoot._states import State
from surefoot.testing.clock import Clock
from tests.model import model
from tests.model.model import A_WHILE, KINDS, Model
from tests.support.waiting import until

DAY = 86400
_RESCUER = 1
_LEASE = 10_000 * DAY
_ENDINGS = ["error", "killer", "failed", "uncertain", "snoozed", "unstarted", "held", "interrupted", "bystander"]
_JOBS = """
    select v.id::text, v.kind, v.payload, v.state, v.attempts, v.result, j.restored, coalesce(places.ready, false),
           exists (select from surefoot.lock_holder where job_id = j.id),
           (select coalesce(json_object_agg(call, state), '{}') from surefoot.step
            where job_id = j.id and call <> 'step'), places.count
    from surefoot.jobs v join surefoot.job j using (id) left join (
      select id, count(*), bool_or(ready) as ready from (
        select id, true from surefoot.ready
        union all select unnest(ids), false from surefoot.running
        union all select id, false from surefoot.blocked union all select id, false from surefoot.scheduled
        union all select id, false from surefoot.waiting union all select id, false from surefoot.outcome
      ) p (id, ready) group by id) places using (id)
    order by v.id"""

kinds = st.sampled_from(["usual", *KINDS])
PLACE = steps.Place(position=1)
choices = st.integers(0, 11)  # of a job or a run, counted from the newest
has_jobs = precondition(lambda self: self.model.jobs)
has_runs = precondition(lambda self: self.runs)
has_durable_runs = precondition(lambda self: self.durable_runs())


@dataclass(eq=False)
class Run:
    job: model.Job
    token: int
    worker: int
    group: list  # the runs that share its token


def _task(kind):
    guarantee, handler = KINDS[kind]
    keep, keep_content = (days[kind] and days[kind] * DAY for days in (model.KEEP, model.KEEP_CONTENT))
    limits = [{"name": "few", "concurrency": model.CONCURRENCY, "per_tenant": False}] if kind == "limited" else []
    return {
        "kind": kind,
        "queue": "default",
        "priority": 0,
        "encrypted": False,
        "arguments": "{}",
        "limits": limits,
        "guarantee": guarantee,
        "on_failure": handler,
        "keep": keep,
        "keep_content": keep_content,
        "attempts": model.ATTEMPTS,
        "delay": 0,
        "factor": 1,
        "max_delay": 0,
    }


class Queue(RuleBasedStateMachine):
    """One example is one transaction, which is rolled back."""

    def __init__(self, conn):
        super().__init__()
        self.conn, self.session = conn, BlockingLink(conn)
        self.session.prepare = True
        self.model = Model()
        self.runs = []  # stale ones too
        self.numbers = itertools.count(_RESCUER + 1)
        self.maintenance_lags = False
        conn.execute("begin")
        self.call(runs.publish, "app", [*map(_task, KINDS)], [])
        until(lambda: self.value("may_act()"))
        self.register(_RESCUER)
        self.worker = self.register(next(self.numbers))

    def teardown(self):
        self.conn.pgconn.exec_(b"rollback")  # through psycopg, this would drop the prepared statements

    def call(self, function, *arguments):
        return blocking(function(self.session, *arguments))

    def value(self, expression, *parameters):
        return self.conn.execute(f"select surefoot.{expression}", parameters or None).fetchone()[0]

    def register(self, worker):
        self.call(runs.register, worker, _LEASE, "host", 1, [], [*map(_task, KINDS)])
        return worker

    def job(self, choice, *preferred):
        """Mostly one in a state where the call does something."""
        return _pick(self.model.jobs, choice, lambda job: job.state in preferred)

    def run(self, choice, among=None):
        return _pick(among or self.runs, choice, lambda run: run.job.run is run and run.job.state != "queued")

    def durable_runs(self):
        return [run for run in self.runs if KINDS[run.job.kind][0] == "at_least_once"]

    def payloads(self, count):
        return [{"n": next(self.numbers)} for _ in range(count)]

    # Producers and operators

    @initialize(kind=kinds)
    def begin_with_work(self, kind):
        self.enqueue(kind, 3, {})
        self.compare()
        self.claim(0, 2, False)

    @rule(
        kind=kinds,
        count=st.integers(1, 3),
        options=st.fixed_dictionaries(
            {}, optional={"lock": st.sampled_from("ab"), "delay": st.just(A_WHILE), "expires": st.just(A_WHILE)}
        ),
    )
    def enqueue(self, kind, count, options):
        self.add(kind, self.payloads(count), options)

    @rule(kind=st.sampled_from(["usual", "payment"]), how=st.sampled_from(["key", "coalesce_on"]), lock=st.booleans())
    def enqueue_by_name(self, kind, how, lock):
        payloads = [{"key": kind}] if how == "key" else self.payloads(1)
        self.add(kind, payloads, {"lock": "a"} if lock else {}, name=(how, "name"))

    def add(self, kind, payloads, options, name=None):
        in_seconds = {option: value * DAY if value == A_WHILE else value for option, value in options.items()}
        given = {"kind": kind, **in_seconds, **dict([name] if name else [])}
        ids = self.call(enqueue, [NewJob(given, json.dumps(payload)) for payload in payloads])
        for job_id, payload in zip(ids, payloads, strict=True):
            job = self.model.enqueue(kind, payload, name=name, **options)
            assert job.id == job_id if job.id else job_id not in {other.id for other in self.model.jobs}
            job.id = job_id

    def change(self, job, call, *arguments):
        return bool(self.value(call.replace("IDS", "array[%s::uuid]"), job.id, *arguments))

    @has_jobs
    @rule(choice=choices)
    def cancel(self, choice):
        job = self.job(choice, *model.UNFINISHED)
        assert self.change(job, "cancel(IDS)") == self.model.cancel(job)

    @has_jobs
    @rule(choice=choices, force=st.booleans())
    def retry(self, choice, force):
        job = self.job(choice, "failed", "cancelled", "uncertain")
        assert self.change(job, "retry(IDS, %s)", force) == self.model.retry(job, force)

    @has_jobs
    @rule(choice=choices, succeeded=st.booleans())
    def resolve(self, choice, succeeded):
        job = self.job(choice, "uncertain")
        assert self.change(job, "resolve(IDS, %s, %s)", succeeded, "0" if succeeded else "null") == self.model.resolve(
            job, succeeded, 0
        )

    @has_jobs
    @rule(choice=choices)
    def signal(self, choice):
        if (job := self.job(choice, "waiting", "running")).payload is not None:
            assert self.value("signal(%s, 'wait_for')", job.id) == self.model.signal(job)

    @has_jobs
    @rule(choice=choices)
    def delete(self, choice):
        job = self.job(choice, *model.SETTLED)
        assert self.change(job, "delete(IDS)") == self.model.delete(job)

    @rule(how=st.sampled_from(["quarantine", "restore", "lift"]))
    def go_back_in_time(self, how):
        if how == "lift":
            self.value("lift_quarantine()")
            self.model.lift_quarantine()
        elif how == "quarantine":
            assert self.value("quarantine()") == self.model.quarantine(self.model.jobs)
        else:
            self.conn.execute("update surefoot.job set born_in = 0")
            self.conn.execute(
                """update surefoot.database_identity set incarnation = 0, traits = traits || '{"table": 0}'"""
            )
            self.model.quarantine(self.model.jobs)
            self.enqueue("payment", 1, {})  # after the restore, and before any worker notices it
        until(lambda: self.value("may_act()"))  # it marks the jobs

    # Workers

    @precondition(lambda self: any(job.ready for job in self.model.jobs))
    @rule(choice=choices, share=st.sampled_from([1, 2, 100]), singly=st.booleans())
    def claim(self, choice, share, singly):
        kind = _pick(self.model.jobs, choice, lambda job: job.ready).kind
        claimable, most = self.model.claimable(kind)
        by_id, wanted = {job.id: job for job in claimable}, min(share, most)
        for route in self.call(runs.scan, self.worker, {}, 16):
            if route.kind != kind or not route.tenants or not share:
                continue
            pick = {"route": route.route, "tenant": "", "due": route.dues[0], "id": route.ids[0], "queue": route.queue}
            pick |= {"depth": share, "share": share, "merge": 0, "leader": 1, "limited": route.has_concurrency_limit}
            pick["per_row"] = 1 if singly or kind == "booking" else 256
            for row in self.call(runs.claim, self.worker, [pick], 2**30)[0]:
                group = []
                for job_id, payload in zip(row.ids, row.payloads.split("\x1e"), strict=True):
                    job = by_id.pop(job_id)
                    assert (json.loads(payload), row.attempt) == (job.payload, job.attempts + 1)
                    assert row.restored == job.restored
                    self.runs.append(run := Run(job, row.token, self.worker, group))
                    group.append(run)
                    self.model.claim(job, run)
                    share -= 1
        assert len(claimable) - len(by_id) == wanted

    @has_runs
    @rule(choice=choices, whole=st.booleans())
    def succeed(self, choice, whole):
        run = self.run(choice)
        job, result = run.job, next(self.numbers)
        ending = sorted(run.group, key=lambda run: run.job.id) if whole else [run]
        if job.kind == "booking":
            self.conn.execute(f"savepoint run; set local surefoot.job = '{job.id}'")
            may_commit = job.is_held_by(run) and not job.cancelled
            results = [(run.token, [job.id], [str(result)])]
            assert self.call(steps.complete, job.id, run.worker, results, None) == may_commit
            self.conn.pgconn.exec_(b"reset surefoot.job; release run" if may_commit else b"rollback to run")
            ending = ending if may_commit else []
        else:
            self.call(runs.succeed, [(run.token, [each.job.id for each in ending], [str(result)] * len(ending))])
        for each in ending:
            self.model.succeed(each.job, each, result)

    @has_runs
    @rule(choice=choices, ending=st.sampled_from(_ENDINGS))
    def end_otherwise(self, choice, ending):
        self.report(self.run(choice), ending)

    def report(self, run, ending, waits_for=None):
        details = {"snoozed": {"delay": A_WHILE * DAY}, "suspended": {"steps": [waits_for]}}.get(ending, {})
        self.call(runs.settle, [{"id": run.job.id, "token": run.token, "ending": ending, **details}])
        self.model.report(run.job, run, ending, waits_for)

    @has_durable_runs
    @rule(choice=choices)
    def enter_once(self, choice):
        run = self.run(choice, self.durable_runs())
        assert self.call(steps.set_marker, run.job.id, run.token, "once") == self.model.enter_once(run.job, run)

    @precondition(lambda self: any(run.job.steps.get("once") == "open" for run in self.runs))
    @rule(choice=choices, done=st.booleans())
    def leave_once(self, choice, done):
        run = self.run(choice, [run for run in self.runs if run.job.steps.get("once") == "open"])
        current = self.call(steps.close, run.job.id, run.token, "once", "1" if done else None, 0, PLACE)
        assert current == self.model.leave_once(run.job, run, done)

    @has_durable_runs
    @rule(
        choice=choices,
        call=st.sampled_from(["gather", "sleep", "wait_for"]),
        kind=kinds,
        signal_between=st.booleans(),
    )
    def wait(self, choice, call, kind, signal_between):
        run = self.run(choice, self.durable_runs())
        job, payloads = run.job, self.payloads(2)
        if call == "gather":
            children = Batches.of([NewJob({"kind": kind}, json.dumps(payload)) for payload in payloads])
            step = self.call(steps.gather, job.id, run.token, call, children, False, PLACE)
        else:
            seconds = A_WHILE * DAY if call == "sleep" else None
            step = self.call(steps.wait, job.id, run.token, (call, 0), call, seconds, PLACE)
        assert step.state == self.model.wait(job, run, call, [(kind, payload) for payload in payloads])
        if step.state == "open":
            if signal_between:
                assert self.value("signal(%s, 'wait_for')", job.id) == self.model.signal(job)
                self.compare()
            self.report(run, "suspended", call)

    @precondition(lambda self: any(job.state == "running" for job in self.model.jobs))
    @rule()
    def lose_the_worker(self):
        self.conn.execute(
            "update surefoot.worker set steady_since = now() - 2 * lease,"
            " renewed_at = case when id = %s then now() - 2 * lease else clock_timestamp() + '1 hour' end",
            [self.worker],
        )
        self.call(runs.rescue, _RESCUER)
        assert self.call(runs.renew, self.worker) is None
        self.model.lose(self.runs)
        self.worker = self.register(next(self.numbers))

    @rule(lags=st.booleans())
    def set_the_pace_of_maintenance(self, lags):
        self.maintenance_lags = lags

    @rule()
    def let_a_day_pass(self):
        self.call(Clock().advance, DAY)
        self.model.tick(1)
        for _ in range(3):  # erasing lists a job anew, for its deletion
            self.call(runs.retain)
        self.model.retain()

    @invariant()
    def compare(self):
        self.assert_alike(stored := self.stored())
        [queue] = self.call(jobs.backlog)
        assert Counter({state: getattr(queue, state) for state in State}) == Counter(row[2] for row in stored.values())
        if not self.maintenance_lags:
            while self.call(runs.advance)[0]:
                stored = None
            self.model.advance()
            self.assert_alike(stored or self.stored())

    def stored(self):
        return {job_id: tuple(rest) for job_id, *rest in self.conn.execute(_JOBS, prepare=True)}

    def assert_alike(self, stored):
        self.model.tick()
        for job in self.model.jobs:
            if job.id is None:  # a child, or an on_failure job
                known = {other.id for other in self.model.jobs}
                job.id = next((id for id, row in stored.items() if id not in known and row[1] == job.payload), None)
        expected = {
            job.id: (
                *(job.kind, job.payload, job.state, job.attempts + (job.state == "running"), job.result, job.restored),
                *(job.ready, job in self.model.holders.values(), job.steps, 1),
            )
            for job in self.model.jobs
        }
        differences = [(stored.get(id), expected.get(id)) for id in stored | expected]
        differences = [f"stored {one}, expected {other}" for one, other in differences if one != other]
        assert not differences, "\n".join(differences)


def _pick(items, choice, is_preferred):
    preferred = [item for item in items if is_preferred(item)]
    items = preferred if preferred and choice < 9 else items
    return items[-1 - choice % len(items)]
