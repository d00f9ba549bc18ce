"""A run that must not overlap its successor has stopped before its worker's lease can have run out."""

import asyncio
import contextlib
import json
import signal

import psutil
import pytest

import surefoot
from tests.support import effects, tasks
from tests.support.claiming import Claimant
from tests.support.proxy import Proxy
from tests.support.site import is_alive
from tests.support.waiting import reaches, throughout, until

APP = f"{__name__}:app"
LEASE = 4
ONE_TRY = surefoot.Retry(attempts=1)

app = surefoot.App()
shared = tasks.declare("shared", on=app, retry=ONE_TRY)
gentle = tasks.declare("gentle", "async", on=app, retry=ONE_TRY)
apart = tasks.declare("apart", on=app, retry=ONE_TRY, isolated=True)
limited = tasks.declare("limited", on=app, retry=ONE_TRY, isolated=True, limits=[surefoot.Limit("few", concurrency=1)])
rated = tasks.declare("rated", on=app, isolated=True, limits=[surefoot.Limit("slow", rate="9/s")])
unrepeatable = tasks.declare("unrepeatable", on=app, guarantee="at_most_once")


@app.task("pay", isolated=True)
def pay(ctx: surefoot.Context, label: str, before: str = "ok", inside: str = "ok", after: str = "ok") -> None:
    def call() -> None:
        effects.record("call", label=label)
        tasks.act(inside, label)

    effects.record("start", label=label, attempt=ctx.attempt)
    if ctx.attempt == 1:
        tasks.act(before, label)
    ctx.once("call", call)
    effects.record("paid", label=label)
    tasks.act(after, label)


def is_running(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() not in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)
    return False


def lease_holds(site):
    return site.value("select bool_and(surefoot.holds_lease(w)) from surefoot.worker w")


@pytest.mark.parametrize("fault", ["cut off", "supervisor frozen"])
def test_guarded_runs_stop_within_the_lease_and_others_go_on(site, fault):
    with Proxy(site.postgres.port) as proxy:
        repeatable = [shared.using(lock="a").enqueue("spawn gate|ok", "guarded")]
        repeatable.append(limited.enqueue("deaf_gate|ok", "guarded"))
        neighbour = shared.enqueue("gate|ok", "guarded")
        doubtful = [unrepeatable.enqueue("deaf_gate", "guarded"), pay.enqueue("guarded", inside="deaf_gate")]
        free = [apart.enqueue("gate", "free"), rated.enqueue("gate", "free"), pay.enqueue("free", after="gate")]
        late = pay.enqueue("late", before="gate:late")
        worker = site.worker("--lease", LEASE, app=APP, url=proxy.url(site.database))
        effects.await_recorded("start", 9)
        effects.await_recorded("call", 2)
        effects.await_recorded("paid")
        guarded = [run.pid for run in effects.recorded("start", label="guarded")]
        guarded.append(effects.await_recorded("spawn")[0].child)

        proxy.blackhole() if fault == "cut off" else worker.signal(signal.SIGSTOP)
        until(lambda: not lease_holds(site))
        assert not any(map(is_running, guarded))
        until(lambda: not any(map(is_alive, guarded)))
        effects.open_gate("late")
        throughout(0.5, lambda: not effects.recorded("call", label="late"))

        proxy.heal()
        proxy.cut()
        worker.signal(signal.SIGCONT)
        assert [handle.result(30) for handle in (*repeatable, neighbour)] == [2] * 3
        assert [reaches(handle, "uncertain").error_code for handle in doubtful] == ["lost"] * 2
        effects.open_gate()
        assert [reaches(handle, "succeeded").attempts for handle in (*free, late)] == [1] * 4
        assert site.value("select sum(spent + crashes) from surefoot.job") == 0


def test_an_async_run_is_cancelled_without_harm_to_its_neighbours(site):
    locked, neighbour = gentle.using(lock="a").enqueue("gate|ok", "locked"), gentle.enqueue("gate")
    worker = site.worker("--lease", LEASE, app=APP)
    effects.await_recorded("start", 2)
    with site.connect() as conn:
        conn.execute("select from surefoot.worker for no key update")
        worker.logs(f"job {locked.id} ended outcome=retry")
        until(lambda: not lease_holds(site))
        assert len(effects.recorded("start")) == 2
    effects.open_gate()
    assert (locked.result(30), neighbour.result(30)) == (2, 1)


def test_a_frozen_host_stops_them_on_waking_with_no_word_from_the_database(site):
    with Proxy(site.postgres.port) as proxy:
        shared.using(lock="a").enqueue("deaf_gate")
        worker = site.worker("--lease", 3, app=APP, url=proxy.url(site.database))
        [start] = effects.await_recorded("start")
        worker.freeze()
        proxy.blackhole()
        until(lambda: not lease_holds(site))
        worker.thaw()
        until(lambda: not is_alive(start.pid), 2)


def test_a_worker_inside_a_host_cancels_them(site):
    local = surefoot.App()
    cancelled = []

    @local.task("hold", retry=ONE_TRY)
    async def hold(ctx: surefoot.AsyncContext) -> int:
        effects.record("start")
        try:
            await asyncio.sleep(600 if ctx.attempt == 1 else 0)
        except asyncio.CancelledError:
            cancelled.append(lease_holds(site))
            raise
        return ctx.attempt

    def block_renewals():
        effects.await_recorded("start")
        with site.connect() as conn:
            conn.execute("select from surefoot.worker for no key update")
            until(lambda: cancelled, 2 * LEASE)

    async def host():
        async with local.worker(lease=LEASE, grace=0):
            handle = await hold.using(lock="a").aenqueue()
            await asyncio.to_thread(block_renewals)
            return await handle.aresult(30)

    assert asyncio.run(host()) == 2
    assert cancelled == [True]
    local.close()


def test_a_job_whose_workers_were_only_cut_off_spends_nothing_however_often(site):
    handle = shared.using(lock="a").enqueue()
    with site.connect(autocommit=True) as conn:
        for number in range(1, 6):
            claimant = Claimant(conn, app, worker_id=number)
            site.sql("select surefoot.advance()")
            claimant.scan()
            [(job_id, token)] = claimant.claim(1)
            site.sql("select surefoot.end_runs_of(%s, 'lost', 'lost', null)", number)
            late = {"ids": [job_id], "token": token, "ending": "interrupted"}
            site.sql("select surefoot.settle(%s)", json.dumps([late]))
    assert (handle.info().state, handle.info().attempts) == ("queued", 5)
    assert site.sql("select spent, crashes from surefoot.job") == [(0, 1)]
