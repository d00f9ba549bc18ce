"""A sync task is given `Interrupted` before anything is killed."""

import asyncio
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import surefoot
from surefoot._common import interruptible
from surefoot._worker.runner import interrupting
from surefoot._worker.runner.assignment import Assignment
from tests.stops import tasks
from tests.support import effects
from tests.support.site import is_alive
from tests.support.waiting import reaches, until

APP = "tests.stops.tasks:app"
PATIENT = [sys.executable, "-P", "-m", "tests.stops.patient"]
BLOCKED = "sleep", "queue", "response", "httpx", "subprocess", "step", "result", "pool"
BUSY = "computing", "steps", "enqueueing", "logging"
OWN_CODE = """
def busy():
    try:
        for _ in range(3000):
            pass
    except BaseException:
        strays.append("surefoot's code")
"""


def cancel_and_see_tidied(task, how):
    handle = task.enqueue(how)
    [start] = effects.await_recorded("start", how=how)
    time.sleep(0.05)  # it is as good a test if the task has not got that far
    handle.cancel()
    reaches(handle, "cancelled")
    assert effects.recorded("tidied", how=how), how
    return start.pid


def test_a_shared_runner_outlasts_the_jobs_that_it_interrupts(site):
    site.worker("--queue", "default", app=APP, program=PATIENT)
    neighbour = tasks.neighbour.enqueue()
    for how in *BLOCKED, *BUSY:
        cancel_and_see_tidied(tasks.shared, how)
    pid = cancel_and_see_tidied(tasks.transactional, "query")
    until(lambda: not site.sql("select from pg_stat_activity where wait_event = 'PgSleep'"))
    assert tasks.pid.enqueue().result(30) == pid
    effects.open_gate()
    assert neighbour.result(30) == 1


def test_any_blocking_call_of_an_isolated_job_is_interrupted(site):
    site.worker(app=APP, program=PATIENT)
    pids = [cancel_and_see_tidied(tasks.isolated, how) for how in ("socket", "subprocess", "computing")]
    pids.append(cancel_and_see_tidied(tasks.isolated_transactional, "query"))
    assert all(map(is_alive, pids))


def test_a_timeout_and_a_shutdown_interrupt_too(site):
    worker = site.worker("--grace", 0, app=APP)
    assert reaches(tasks.hasty.enqueue("sleep"), "failed").error_code == "timeout"
    handle = tasks.shared.enqueue("queue")
    effects.await_recorded("start", 2)
    assert worker.stop() == 0
    assert [tidied.how for tidied in effects.recorded("tidied")] == ["sleep", "queue"]
    assert handle.info().state == "queued"


def test_an_in_process_worker_interrupts_and_leaves_the_hosts_sleep_alone(site):
    async def main():
        async with tasks.app.worker():
            for how in "computing", "queue":
                await asyncio.to_thread(cancel_and_see_tidied, tasks.shared, how)
            assert type(time.sleep) is type(len)

    asyncio.run(main())


def test_an_isolated_job_can_handle_signals_and_leaves_nothing_for_the_next(site):
    worker = site.worker("--concurrency", 1, app=APP)
    first, *others = [tasks.signalling.enqueue().result(30) for _ in range(3)]
    assert first[1:] == [None, True, True]
    assert others == [first] * 2
    assert tasks.async_signalling.enqueue().result(30) == first[0]
    worker.signal(signal.SIGTERM)
    assert effects.await_recorded("left", pid=first[0])[0].local == "the lifespan's"


@pytest.mark.parametrize(
    ("task", "to"),
    [
        (tasks.async_delegating, "executor"),
        (tasks.async_delegating, "threads"),
        (tasks.async_delegating, "thread"),
        (tasks.delegating, "executor"),
        (tasks.delegating, "pool"),
        (tasks.delegating, "thread"),
    ],
)
def test_a_job_has_not_stopped_while_its_work_goes_on_elsewhere(site, task, to):
    site.worker(app=APP)
    tasks.warm.enqueue().result(30)
    handle = task.enqueue(to)
    [work] = effects.await_recorded("work")
    handle.cancel()
    reaches(handle, "cancelled")
    until(lambda: not is_alive(work.pid), 2)


def test_a_pools_idle_thread_is_no_reason_to_kill_a_runner(site):
    site.worker(app=APP, program=PATIENT)
    handle = tasks.async_delegating.enqueue("idle thread")
    [work] = effects.await_recorded("work")
    handle.cancel()
    reaches(handle, "cancelled")
    assert tasks.pid.enqueue().result(30) == work.pid


def test_the_exception_lands_only_in_the_task_that_it_is_meant_for():
    """A thread runs jobs without a pause, and some are stopped as they are about to end."""
    strays, landings, current = [], [], []
    exec(OWN_CODE, machinery := {"__name__": "surefoot.machinery", "strays": strays})

    def task(rounds):
        for _ in range(rounds):
            machinery["busy"]()
            for _ in range(3000):
                pass

    def serve():
        for is_meant, rounds in [(True, 10**5), (False, 100), (True, 100), (False, 100)] * 10:
            current[:] = [run := Assignment(None, "", 0, 1, None, print)]
            run.trunk = threading.get_ident()
            if is_meant:
                interrupting.Interrupter(run, lambda run=run: run in current).start()
            try:
                interruptible.call(task, [rounds])
            except surefoot.Interrupted:
                (landings if is_meant else strays).append("a task")
            machinery["busy"]()

    with ThreadPoolExecutor() as pool:
        pool.submit(serve).result()
    assert len(landings) >= 10
    assert strays == []
