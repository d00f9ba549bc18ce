"""One job cannot harm the rest, and what must stop does."""

import os
import signal

import psutil
import pytest

from tests.support import effects, tasks
from tests.support.site import is_alive
from tests.support.waiting import reaches, throughout, until


@pytest.mark.parametrize("death", ["kill", "segfault", "exit"])
@pytest.mark.parametrize("guarantee", tasks.GUARANTEES)
def test_a_job_that_kills_its_process_ends_and_its_neighbours_succeed(site, guarantee, death):
    tasks.create_ledger(site)
    healthy = [tasks.single_try.job("sleep:0.2") for _ in range(3)]
    killer = tasks.app.enqueue_many([*healthy, tasks.scripted[guarantee, "sync"].job(death, "killer"), *healthy])[3]
    site.burst("--concurrency", 5)
    info, starts = killer.info(), effects.recorded("start", label="killer")
    if guarantee == "at_most_once":
        assert (info.state, info.error_code, len(starts)) == ("uncertain", "crashed", 1)
    else:
        assert (info.state, info.error_code, len(starts)) == ("failed", "crashed", 2 + 3)  # two were in company
    assert site.states()["succeeded"] == 6
    assert tasks.ledger(site) == []


def test_a_job_that_takes_down_its_hosts_ends(site):
    handle = tasks.single_try.enqueue("gate")
    for run in 1, 2, 3:
        worker = site.worker("--lease", 1)
        effects.await_recorded("start", run)
        worker.kill()
    site.worker()
    assert reaches(handle, "failed").error_code == "lost"


def test_isolated_runs_share_no_process_and_reuse_theirs(site):
    worker = site.worker()
    together = [tasks.alone.enqueue("gate") for _ in range(3)] + [tasks.plain.enqueue("gate")]
    assert len({start.pid for start in effects.await_recorded("start", 4)}) == 4
    pids = {process.pid for process in worker.family()}  # it may have started a spare one
    effects.open_gate()
    assert [handle.result(30) for handle in together] == [1] * 4
    tasks.alone.enqueue(label="later").result(30)
    assert effects.recorded("start", label="later")[0].pid in pids


def test_blocked_threads_are_stopped_and_free_their_slots(site):
    stuck = [tasks.hasty_single_try.enqueue("silent_socket") for _ in range(4)]
    quick = tasks.add.enqueue(1)
    site.worker("--concurrency", 2)
    assert quick.result(30) == 2
    for handle in stuck:
        info = reaches(handle, "failed")
        assert info.error_code == "timeout"
        assert (info.finished_at - info.started_at).total_seconds() >= 1


@pytest.mark.parametrize(
    ("style", "script"),
    [
        ("sync", "spawn gate"),
        ("sync", "spawn:detached gate"),
        ("sync", "spawn hold_gil:600"),
        ("async", "spawn gate"),
        ("async", "async_spawn gate"),
        ("async", "spawn block:600"),
    ],
)
def test_the_retry_starts_only_once_the_code_and_its_subprocesses_are_gone(site, style, script):
    handle = tasks.hasty["at_least_once", style].enqueue(f"{script}|ok")
    site.worker()
    [spawned] = effects.await_recorded("spawn")
    assert handle.result(30) == 2
    assert not is_alive(spawned.pid)
    assert not is_alive(spawned.child)


@pytest.mark.parametrize("script", ["thread:600", "stray_task"])
def test_what_an_async_job_left_behind_is_stopped_too(site, script):
    handle = tasks.aplain.enqueue(script)
    site.worker()
    [start] = effects.await_recorded("start")
    handle.cancel()
    reaches(handle, "cancelled")
    assert not is_alive(start.pid)


def test_an_async_job_is_stopped_without_harm_to_its_process(site):
    site.worker()
    neighbour, doomed = tasks.aplain.enqueue("spawn gate"), tasks.hasty["at_least_once", "async"].enqueue("gate")
    assert reaches(doomed, "failed").error_code == "timeout"
    effects.open_gate()
    assert neighbour.result(30) == 1


def test_neighbours_of_a_job_that_had_to_be_killed_spend_nothing(site):
    site.worker()
    neighbour = tasks.single_try.enqueue("gate", "neighbour")
    effects.await_recorded("start")
    reaches(tasks.hasty["at_least_once", "sync"].enqueue("silent_socket"), "failed")
    effects.open_gate()
    assert neighbour.result(30) == 2  # the culprit's later attempts ran alone


def test_a_cancel_survives_a_crash_and_prevents_retries(site):
    handle = tasks.plain.enqueue("gate|ok")
    worker = site.worker("--lease", 1)
    effects.await_recorded("start")
    worker.freeze()
    assert handle.cancel()
    assert handle.info().state == "running"
    worker.kill()
    site.worker()
    assert reaches(handle, "cancelled").attempts == 1


@pytest.mark.parametrize("script", ["spawn gate", "spawn:detached hold_gil:600"])
def test_runners_and_their_subprocesses_end_with_the_supervisor(site, script):
    tasks.plain.enqueue(script)
    tasks.alone.enqueue(script)
    worker = site.worker()
    effects.await_recorded("spawn", 2)
    family = [process.pid for process in worker.family()]
    worker.signal(signal.SIGKILL)
    until(lambda: not any(map(is_alive, family)))


def test_a_worker_outlives_the_process_that_keeps_its_runners(site):
    handle = tasks.plain.enqueue("gate|ok")
    site.worker()
    [start] = effects.await_recorded("start")
    psutil.Process(start.pid).parent().kill()
    assert handle.result(30) == 2
    assert not is_alive(start.pid)


def test_a_crashed_runners_subprocesses_end(site):
    handle = tasks.plain.enqueue("spawn gate|ok")
    site.worker()
    [spawned] = effects.await_recorded("spawn")
    os.kill(spawned.pid, signal.SIGKILL)
    assert handle.result(30) == 2
    assert not is_alive(spawned.child)


def test_sync_jobs_requeue_reopened_while_an_async_one_blocks_the_loop(site):
    site.worker()
    tasks.aplain.enqueue("block:600")
    effects.await_recorded("start")
    assert tasks.add.enqueue(1).result(30) == 2


@pytest.mark.parametrize("script", ["gate", "block:600"])
def test_jobs_claimed_ahead_are_handed_back(site, script):
    """After a run of quick jobs a worker claims ahead. It must not sit on slow ones, even with its loop blocked."""
    slow = [tasks.aplain.job(script) for _ in range(40)]
    tasks.app.enqueue_many([*[tasks.echo.job() for _ in range(3000)], *slow])
    site.worker("--concurrency", 4)
    running = 4 if script == "gate" else 1
    effects.await_recorded("start", running)
    until(lambda: site.states()["running"] == running)  # a quick job that was handed back may now wait behind these
    assert site.value("select max(attempts) from surefoot.jobs where state = 'queued'") == 0
    throughout(0.5, lambda: len(effects.recorded("start")) == running)


def test_a_doubt_raised_while_being_stopped_is_kept(site):
    handle = tasks.hasty["at_least_once", "async"].enqueue("doubt_if_stopped")
    site.worker()
    assert (reaches(handle, "uncertain").error_code, handle.info().attempts) == ("maybe", 1)


def test_neighbours_are_spared_if_the_job_stops_by_itself_in_time(site):
    worker = site.worker()
    neighbour, brief = tasks.plain.enqueue("gate"), tasks.plain.enqueue("deaf_gate:brief")
    [start, _] = effects.await_recorded("start", 2)
    brief.cancel()
    worker.logs("does not stop")
    effects.open_gate("brief")
    throughout(2, lambda: is_alive(start.pid))
    effects.open_gate()
    assert (neighbour.result(30), tasks.add.enqueue(1).result(30)) == (1, 2)
    until(lambda: not is_alive(start.pid))


def test_a_killed_neighbour_never_reports_on_its_dying_subprocess(site):
    site.worker()
    neighbours = [tasks.plain.enqueue("run:600|ok") for _ in range(12)]
    culprit = tasks.plain.enqueue("silent_socket")
    effects.await_recorded("start", 13)
    culprit.cancel()
    assert [neighbour.result(30) for neighbour in neighbours] == [2] * 12


def test_a_busy_runners_handed_back_jobs_do_not_idle_the_others(site):
    quick = [tasks.echo.job()] * 2000
    tasks.app.enqueue_many([*quick, *[tasks.aplain.job("gate")] * 3, *quick, *quick])
    site.worker("--concurrency", 4, "--processes", 2, "--log-level", "warning", wait=False)
    site.await_states(succeeded=6000, running=3)
