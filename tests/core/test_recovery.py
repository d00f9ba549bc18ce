"""Leases: dead workers lose their jobs, and healthy ones never do."""

import contextlib
import re
import signal
import time

import psutil
import pytest

from tests.support import effects, tasks
from tests.support.claiming import Claimant
from tests.support.proxy import Proxy
from tests.support.servers import skewed
from tests.support.site import is_alive
from tests.support.waiting import reaches, throughout, until

LEASE = "--lease", 1  # for a worker that is meant to lose it
OUTAGE = 7
SHORTER_THAN_THE_OUTAGE = "--lease", 6  # and longer than any stall of a busy machine


def test_a_worker_presumed_dead_changes_nothing(site):
    tasks.create_ledger(site)
    handles = [
        tasks.scripted[guarantee, "async"].enqueue(f"gate:old {end}|gate:new", label=f"{guarantee} {end}")
        for guarantee in ("at_least_once", "transactional")
        for end in ("ok", "fail", "snooze:0", "raise")
    ]
    old = site.worker(*LEASE)
    effects.await_recorded("start", 8, attempt=1)
    old.freeze()
    site.worker()
    effects.await_recorded("start", 8, attempt=2)

    effects.open_gate("old")
    old.thaw()
    until(lambda: old.log().count("outcome=stale") == 8)
    assert [(info.state, info.attempts) for info in (handle.info() for handle in handles)] == [("running", 2)] * 8
    effects.open_gate("new")
    assert [handle.result(30) for handle in handles] == [2] * 8
    assert [attempt for _, attempt in tasks.ledger(site)] == [2] * 4


def test_a_worker_that_lost_its_lease_stops_its_runs_and_carries_on(site):
    handle = tasks.plain.enqueue("spawn gate|ok")
    old = site.worker(*LEASE)
    [spawned] = effects.await_recorded("spawn")
    old.freeze()
    new = site.worker()
    assert handle.result(30) == 2
    new.stop()
    old.thaw()
    until(lambda: not is_alive(spawned.pid) and not is_alive(spawned.child))
    assert tasks.add.enqueue(1).result(30) == 2


@pytest.mark.parametrize(
    ("end", "verdict", "state"),
    [("ok", None, "succeeded"), ("fail", None, "failed"), ("raise", None, "uncertain"), ("ok", "failed", "failed")],
)
def test_a_late_report_settles_a_doubt_unless_a_person_has(site, end, verdict, state):
    handle = tasks.scripted["at_most_once", "sync"].enqueue(f"gate {end}")
    with Proxy(site.postgres.port) as proxy:
        old = site.worker("--lease", 3, url=proxy.url(site.database))
        effects.await_recorded("start")
        proxy.blackhole()
        effects.open_gate()  # the run ends in time, but its report is held up
        site.worker()
        reaches(handle, "uncertain")
        if verdict:
            handle.resolve(verdict)
        proxy.heal()
        proxy.cut()
        old.logs(f"job {handle.id} ended")
    assert handle.info().state == state
    assert len(effects.recorded("start")) == 1


def test_a_dead_runs_transaction_is_ended(site):
    """Frozen, its connection stays open, and its insert would block the retry's for ever."""
    site.sql("create table ledger (label text primary key, attempt integer)")
    handle = tasks.scripted["transactional", "sync"].enqueue("gate|ok")
    old = site.worker(*LEASE)
    effects.await_recorded("start")
    old.freeze()
    site.worker()
    assert handle.result(30) == 2
    assert tasks.ledger(site) == [("job", 2)]


@pytest.mark.parametrize(
    ("task", "script"), [(tasks.plain, "sleep:600"), (tasks.aplain, "block:600"), (tasks.plain, "hold_gil:600")]
)
def test_a_long_job_keeps_its_lease_whatever_it_does(site, task, script):
    handle = task.enqueue(script)
    site.worker(*LEASE)
    effects.await_recorded("start")
    since = site.value("select clock_timestamp()")
    until(lambda: site.value("select renewed_at > %s + lease and surefoot.is_steady(w) from surefoot.worker w", since))
    assert (handle.info().state, handle.info().attempts) == ("running", 1)


def test_a_restart_with_the_same_identity_loses_nothing(site):
    handle = tasks.plain.enqueue("gate")
    old = site.worker("--grace", 600)
    [start] = effects.await_recorded("start")
    site.worker()
    old.signal(signal.SIGTERM)
    old.logs("draining")
    site.await_renewals()
    later = tasks.app.enqueue_many([tasks.plain.job(label="later") for _ in range(20)])
    assert [job.result(30) for job in later] == [1] * 20
    assert start.pid not in {run.pid for run in effects.recorded("start", label="later")}
    effects.open_gate()
    assert handle.result(30) == 1
    assert old.wait() == 0


def pause_sweeps(site):
    """Hold every sweep between choosing a dead worker and ending its runs, until the connection given is closed."""
    site.sql(
        "create function hold() returns trigger language plpgsql as $$ begin"
        "  perform pg_advisory_xact_lock_shared(1); return new; end $$;"
        "create trigger hold before update of lost on surefoot.worker for each row execute function hold()"
    )
    holder = site.connect(autocommit=True)
    holder.execute("select pg_advisory_lock(1)")
    return holder


def paused_sweeper(site):
    """The pid of the supervisor whose sweep is held."""
    [(pid,)] = until(
        lambda: site.sql(
            "select w.pid from pg_stat_activity a join surefoot.worker w"
            " on a.application_name = 'surefoot ' || left(encode(sha256(int8send(w.id)), 'hex'), 16)"
            " where a.wait_event = 'advisory'"
        )
    )
    return pid


def abandon(site, count):
    """Leave this many jobs running on a worker that is dead."""
    handles = tasks.app.enqueue_many([tasks.aplain.job("gate|ok") for _ in range(count)])
    worker = site.worker(*LEASE, "--concurrency", count)
    effects.await_recorded("start", count)
    worker.kill()
    return handles


@pytest.mark.parametrize("meanwhile", ["completed", "claimed afresh"])
def test_a_sweep_never_acts_on_an_outdated_read(site, meanwhile):
    [handle] = abandon(site, 1)
    [(job_id, token)] = site.sql("select ids[1], token from surefoot.running")
    with pause_sweeps(site):
        sweeper = site.worker("--queue", "other")
        paused_sweeper(site)
        if meanwhile == "completed":
            site.sql("select surefoot.succeed(%s::bigint[], %s, '{7}')", [token], [f"{{{job_id}}}"])
        else:
            site.sql(
                "select surefoot.end_runs(array[row(%s, %s, 'snoozed', null, null, 0, null)::surefoot.report])",
                job_id,
                token,
            )
            site.sql("""update surefoot.job set payload = '{"script": "gate"}'""")
            site.worker()
            effects.await_recorded("start", 2)
        before = handle.info()
    until(lambda: site.value("select count(*) from surefoot.worker where lease = '1 s'") == 0)
    assert handle.info() == before
    assert before.state == ("succeeded" if meanwhile == "completed" else "running")
    assert "lost its worker" not in sweeper.log()


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_recovery_outlives_the_worker_that_is_mid_sweep(site, fate):
    handles = abandon(site, 10)
    with pause_sweeps(site):
        workers = {worker.pid: worker for worker in site.workers(2)}
        workers[paused_sweeper(site)].signal_all(fate)
    assert [handle.result(30) for handle in handles] == [2] * 10


def test_recovery_outlives_a_database_crash(private_site):
    site = private_site
    abandon(site, 250)
    with pause_sweeps(site) as holder:
        site.worker()
        paused_sweeper(site)
        site.restart_database(lambda: time.sleep(2))
        holder.close()
    site.await_states(succeeded=250)


def test_an_outage_for_everyone_takes_no_job_away(private_site):
    site = private_site
    workers = site.workers(2, *SHORTER_THAN_THE_OUTAGE, "--concurrency", 2)
    tasks_by_gate = tasks.scripted["at_most_once", "sync"], tasks.plain  # the first would be stopped if it ran on
    handles = [tasks_by_gate[i % 2].enqueue(f"gate:{i % 2}") for i in range(4)]
    effects.await_recorded("start", 4)

    def downtime():
        effects.open_gate("0")  # these end while nobody can be told
        time.sleep(OUTAGE)

    site.restart_database(downtime)
    site.await_states(succeeded=2, running=2)
    throughout(3, lambda: site.states() == {"succeeded": 2, "running": 2})
    effects.open_gate("1")
    assert [handle.result(30) for handle in handles] == [1] * 4
    assert not any("lease ran out" in worker.log() for worker in workers)


def test_the_first_worker_back_from_an_outage_gives_the_others_a_whole_lease(site):
    tasks.echo.enqueue()
    with site.connect(autocommit=True) as conn:
        slow = Claimant(conn, tasks.app, worker_id=1)
        Claimant(conn, tasks.app, worker_id=2)
        slow.scan()
        slow.claim(1)
    site.sql("update surefoot.worker set renewed_at = now() - interval '1 h', steady_since = now() - interval '2 h'")
    assert site.sql("select * from surefoot.rescue(2)") == []
    site.sql("select surefoot.renew(2)")
    assert site.sql("select * from surefoot.rescue(2)") == []
    site.sql("update surefoot.worker set renewed_at = 'infinity', steady_since = now() - 1.01 * lease where id = 2")
    assert site.sql("select state, code from surefoot.rescue(2)") == [("queued", "lost")]


def test_a_frozen_database_takes_no_job_away(private_site):
    site = private_site
    site.workers(2, *SHORTER_THAN_THE_OUTAGE, "--concurrency", 1)
    handles = [tasks.plain.enqueue("gate") for _ in range(2)]
    effects.await_recorded("start", 2)
    postmaster = psutil.Process(site.value("select pg_backend_pid()")).parent()
    with contextlib.ExitStack() as frozen:
        postmaster.suspend()  # first, so that it neither starts nor reaps a child meanwhile
        frozen.callback(postmaster.resume)
        for process in postmaster.children():
            process.suspend()
            frozen.callback(process.resume)
        time.sleep(OUTAGE)
    throughout(3, lambda: site.states() == {"running": 2})
    effects.open_gate()
    assert [handle.result(30) for handle in handles] == [1, 1]


def test_only_the_databases_clock_counts(site):
    workers = [site.worker(env=skewed(offset)) for offset in ("+1h", "-1h")]
    hours = {re.findall(r"T(\d\d):.*worker started", worker.log())[0] for worker in workers}
    assert len(hours) == 2  # their clocks really differ
    site.await_renewals()
    assert site.value("select bool_and(renewed_at between now() - lease and clock_timestamp()) from surefoot.worker")
    long = tasks.aplain.enqueue("sleep:1")
    soon, later = (tasks.aplain.using(delay=delay).enqueue() for delay in (1, 1800))
    assert (long.result(30), soon.result(30)) == (1, 1)
    assert soon.info().started_at >= soon.info().run_at
    assert later.info().state == "queued"
    assert not any("Traceback" in worker.log() for worker in workers)
