"""Starting, serving and draining."""

import signal
from datetime import UTC, datetime, timedelta

import pytest

import surefoot
from tests.support import effects, tasks
from tests.support.claiming import Claimant
from tests.support.site import is_alive
from tests.support.waiting import reaches, until


def labels():
    return [start.label for start in effects.recorded("start")]


def enqueue_in_disorder():
    """Gives the labels and the ids, in the order in which the jobs must start."""
    now = datetime.now(UTC)
    calls = {f"normal {i:02}": (tasks.plain, tasks.aplain)[i // 5 % 2] for i in range(20)}
    order = ["high", "overdue", *calls, "low"]
    calls["low"] = tasks.plain.using(priority=-1, run_at=now - timedelta(days=1))
    calls["overdue"] = tasks.plain.using(run_at=now - timedelta(hours=1))
    calls["high"] = tasks.aplain.using(priority=2**31 - 1)
    handles = tasks.app.enqueue_many([call.job(tasks.UNHURRIED, label) for label, call in calls.items()])
    ids = {label: str(handle.id) for label, handle in zip(calls, handles, strict=True)}
    return order, [ids[label] for label in order]


def test_higher_priority_goes_first_and_then_due_time_across_kinds(site):
    order, _ = enqueue_in_disorder()
    site.burst("--concurrency", 1)
    assert labels() == order


def test_jobs_that_are_claimed_together_come_in_that_order_too(site):
    _, ids = enqueue_in_disorder()
    with site.connect(autocommit=True) as conn:
        claimant = Claimant(conn, tasks.app)
        claimant.scan()
        claimed = []
        while more := claimant.claim(12):
            claimed += [job_id for job_id, _ in more]
    assert claimed == ids


def test_an_urgent_job_overtakes_a_backlog_that_the_worker_has_already_seen(site):
    tasks.app.enqueue_many([tasks.aplain.job(tasks.UNHURRIED)] * 1000)
    site.worker("--concurrency", 1)
    effects.await_recorded("start")
    assert tasks.plain.using(priority=1).enqueue().result(30) == 1
    assert site.states()["queued"] > 0


def test_an_isolated_job_keeps_its_turn_while_its_process_starts(site):
    tasks.app.enqueue_many([tasks.plain.job(label="low"), tasks.alone.using(priority=1).job(label="high")])
    site.burst("--concurrency", 1)
    assert labels() == ["high", "low"]


@pytest.mark.parametrize("processes", [1, 3])
def test_concurrency_bounds_all_runs_together(site, processes):
    worker = site.worker("--concurrency", 6, "--processes", processes)
    until(lambda: len(worker.family()) == 2 + processes)
    tasks.app.enqueue_many([task.job("gate") for task in (tasks.plain, tasks.aplain, tasks.alone) * 5])
    effects.await_recorded("start", 6)
    assert site.states() == {"running": 6, "queued": 9}
    effects.open_gate()
    site.await_states(succeeded=15)


def test_a_worker_serves_only_its_queues(site):
    mail, other = tasks.urgent.enqueue(), tasks.plain.enqueue()
    site.burst("--queue", "mail")
    assert (mail.info().state, other.info().state) == ("succeeded", "queued")


def test_a_job_that_no_worker_knows_waits_and_says_so(site):
    site.worker()
    handle = tasks.app.enqueue("tomorrows.task")
    assert tasks.add.enqueue(1).result(30) == 2
    info = handle.info()
    assert (info.state, info.reason, info.attempts) == ("queued", "worker", 0)


def test_jobs_by_name_get_their_tasks_options_even_if_they_came_first(site):
    by_name = surefoot.App().enqueue("urgent")
    by_sql = tasks.app.get(site.value("select surefoot.enqueue('urgent')"))
    elsewhere = surefoot.App().enqueue("urgent", queue="other")
    site.burst("--queue", "mail")
    assert [(info.state, info.queue, info.priority) for info in (by_name.info(), by_sql.info(), elsewhere.info())] == [
        ("succeeded", "mail", 5),
        ("succeeded", "mail", 5),
        ("queued", "other", 5),
    ]


def test_a_delayed_job_starts_when_it_is_due(site):
    site.worker()
    before = site.value("select clock_timestamp()")
    handle = tasks.aplain.using(delay=timedelta(seconds=1)).enqueue()
    info = reaches(handle, "succeeded")
    assert info.started_at >= info.run_at >= before + timedelta(seconds=1)


def test_a_job_that_is_not_started_in_time_expires(site):
    hour_ago = datetime.now(UTC) - timedelta(hours=1)
    late = tasks.watched.using(run_at=hour_ago, expires=60).enqueue()
    unserved = tasks.app.enqueue("unknown", expires=0.01)
    in_time = tasks.plain.using(run_at=hour_ago, expires=7200).enqueue()
    site.worker()
    assert [reaches(handle, "failed").error_code for handle in (late, unserved)] == ["expired", "expired"]
    assert in_time.result(30) == 1
    assert len(effects.recorded("start")) == 1
    late.retry()
    assert late.result(30) == 1


def test_only_the_first_start_can_be_too_late(site):
    site.worker()
    handle = tasks.aplain.using(expires=3600).enqueue("snooze:7200|ok")
    until(lambda: handle.info().reason == "time")
    site.sql(
        "update surefoot.job set run_at = run_at - interval '2 h', expires_at = expires_at - interval '2 h';"
        "update surefoot.scheduled set run_at = run_at - interval '2 h';"
        "update surefoot.timer set at = at - interval '2 h'"
    )
    assert handle.result(30) == 2


def pause_before_retry(site):
    return site.value("select date_part('epoch', run_at - (select max(at) from surefoot.event)) from surefoot.job")


def test_retries_back_off_and_keep_each_error(site):
    handle = tasks.patient.enqueue("raise")
    for failures, delay in (1, 100), (2, 300):
        site.burst()
        info = handle.info()
        assert (info.state, info.reason, info.attempts, info.error_code) == ("queued", "time", failures, "error")
        assert 0.75 * delay <= pause_before_retry(site) <= delay
        site.sql("update surefoot.job set run_at = now(); update surefoot.scheduled set run_at = now()")
    site.burst()
    errors = [(event.attempt, event.state) for event in handle.events() if "ValueError: secret" in (event.error or "")]
    assert errors == [(1, "queued"), (2, "queued"), (3, "failed")]


def test_snoozes_spend_no_attempts_and_do_not_lengthen_the_backoff(site):
    handle = tasks.patient.enqueue("snooze:0|" * 100 + "raise")
    site.burst("--log-level", "warning")
    info = handle.info()
    assert (info.state, info.attempts) == ("queued", 101)
    assert 75 <= pause_before_retry(site) <= 100


def test_backoff_holds_for_any_number_of_failures(site):
    policy = """json_populate_record(null::surefoot.worker_task, '{"delay": 2, "factor": 1000, "max_delay": 3600}')"""
    assert 2700 <= site.value(f"select surefoot.backoff({policy}, 2000000000)") <= 3600.001


@pytest.mark.parametrize(("script", "state"), [("raise", "failed"), ("doubt", "uncertain"), (None, "cancelled")])
def test_on_failure_is_enqueued_with_the_end(site, script, state):
    handle = tasks.watched.using(tenant="acme").enqueue(script or "ok")
    tasks.watched.enqueue("raise|ok")
    if script is None:
        handle.cancel()
    site.burst()
    assert site.sql("select result from surefoot.jobs where kind = 'alert'") == [(f"{handle.id} {state} acme",)]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_every_process_still_drains(site, number):
    handles = [task.enqueue("gate") for task in (tasks.plain, tasks.aplain, tasks.alone)]
    worker = site.worker()
    effects.await_recorded("start", 3)
    family = [process.pid for process in worker.family()]
    worker.signal_all(number)
    worker.logs("draining")
    late = tasks.plain.enqueue()
    effects.open_gate()
    assert worker.wait() == 0
    assert [handle.result(0) for handle in handles] == [1] * 3
    assert late.info().state == "queued"
    assert not any(map(is_alive, family))
    until(lambda: not site.sql("table surefoot.worker"))  # it does not wait long for the answer to its goodbye


def test_a_second_signal_ends_the_grace(site):
    handle = tasks.single_try.enqueue("gate|ok")
    worker = site.worker("--grace", 600)
    effects.await_recorded("start")
    worker.signal(signal.SIGTERM)
    worker.logs("draining")
    assert worker.stop() == 0
    site.burst()
    assert handle.result(0) == 2


def test_shutdown_at_full_speed_runs_nothing_twice(site):
    tasks.app.enqueue_many([tasks.aplain.job() for _ in range(10_000)])
    worker = site.worker("--log-level", "warning", wait=False)
    until(lambda: site.value("select count(*) from surefoot.outcome") > 1000)
    assert worker.stop() == 0
    assert site.states().keys() <= {"succeeded", "queued"}
    site.burst("--log-level", "warning")
    assert len(effects.recorded("start")) == 10_000
    assert site.sql("select state, max(attempts) from surefoot.jobs group by 1") == [("succeeded", 1)]


def test_a_burst_waits_for_a_dead_workers_jobs_but_not_for_the_future(site):
    handle = tasks.plain.enqueue("gate|ok")
    tasks.plain.using(delay=3600).enqueue()
    tasks.app.enqueue("unknown")
    dead = site.worker("--lease", 1)
    effects.await_recorded("start")
    dead.kill()
    site.burst()
    assert handle.result(0) == 2


def test_a_worker_drains_rather_than_run_tasks_that_changed_on_disk(site):
    source = (
        "import surefoot\nfrom tests.support.tasks import declare\napp = surefoot.App()\ndeclare('t', on=app, {})\n"
    )
    (site.folder / "changing.py").write_text(source.format("isolated=True"))
    worker = site.worker("--no-preload", app="changing:app")
    (site.folder / "changing.py").write_text(source.format("guarantee='at_most_once'"))
    handle = tasks.app.enqueue("t")
    assert worker.wait() == 1
    assert "changed on disk" in worker.log()
    assert handle.info().attempts == 0
