"""Every line about a job goes through the app's own logging."""

import json

import pytest

from tests.logs import tasks
from tests.support import effects
from tests.support.waiting import reaches, until

APP = "tests.logs.tasks:app"


def lines_about(handle, logger="surefoot"):
    return effects.recorded("line", job_id=str(handle.id), logger=logger)


def outcomes(handle):
    return [line.text.split("outcome=")[1].split()[0] for line in lines_about(handle) if "outcome=" in line.text]


@pytest.mark.parametrize("how", ["dict", "dict in lifespan", "named in lifespan", "basic", "basic in lifespan"])
def test_each_line_reaches_the_apps_handler_once(site, how):
    good, bad = tasks.speak.using(tenant="acme").enqueue("hello"), tasks.awaited.enqueue("raise")
    own_log = site.burst(app=APP, env={"TEST_LOGGING": how}).log()

    assert [line.text.split()[2] for line in lines_about(good)] == ["started", "ended"]
    assert outcomes(bad) == ["retry", "failed"]
    [failure] = effects.recorded("line", level="ERROR")
    assert (failure.kind, failure.attempt) == ("awaited", 2)
    said = [(line.text, line.kind, line.tenant, line.attempt) for line in lines_about(good, "shop")]
    assert said == [("hello", "speak", "acme", 1), ("with an extra", "speak", "the task's own", 1)]
    assert own_log.count(f"job {good.id} ended") == 1
    assert "secret" not in own_log


def test_timeouts_crashes_and_rescues_do_too(site):
    lost = tasks.awaited.enqueue("gate|ok")
    doomed = site.worker(app=APP)
    reaches(lost, "running")
    doomed.kill()

    # One at a time, since a runner that dies may have a record handled twice.
    worker = site.worker(app=APP, env={"TEST_LOGGING": "dict"})
    crashing = tasks.plain.enqueue("kill")
    until(lambda: "failed" in outcomes(crashing))
    late = tasks.hasty.enqueue("gate")
    until(lambda: "failed" in outcomes(late))
    site.sql("update surefoot.worker set lease = '0 s' where pid = %s", doomed.pid)
    reaches(lost, "succeeded")
    assert worker.stop() == 0
    assert "code=timeout" in lines_about(late)[-1].text
    assert "code=crashed" in lines_about(crashing)[-1].text
    assert outcomes(late).count("failed") == outcomes(crashing).count("failed") == 1
    assert any("lost its worker" in line.text for line in lines_about(lost))


def test_the_line_of_a_job_that_is_killed_with_the_last_runner_is_not_lost(site):
    def reaches_the_apps_handler():
        worker = site.worker("--grace", 0, app=APP, env={"TEST_LOGGING": "dict"})
        handle = tasks.speak.enqueue("hello", "hold_gil:60")
        effects.await_recorded("line", job_id=str(handle.id), text="with an extra")
        assert worker.stop() == 0
        handle.cancel()
        assert worker.log().count(f"job {handle.id} ended") == 1
        return outcomes(handle) == ["retry"]

    # In a stall, the worker exits before another runner has started, and only its own log has the line.
    assert any(reaches_the_apps_handler() for _ in range(4))


def test_a_handler_on_the_console_replaces_the_workers_own_log(site):
    def is_logged_by_the_app_alone():
        handle = tasks.speak.enqueue("hello")
        worker.logs(f"app: {handle.id} job {handle.id} ended")
        lines = [line for line in worker.log().splitlines() if str(handle.id) in line]
        assert sum(line.startswith(f"app: {handle.id} ") for line in lines) == 4
        return len(lines) == 4

    worker = site.worker(app=APP, env={"TEST_LOGGING": "console in lifespan"})
    until(is_logged_by_the_app_alone)  # in a stall, a line goes to the worker's own log as well
    assert "Logging error" not in worker.log()


def test_the_level_that_a_task_sets_holds_from_then_on(site):
    def is_a_success_left_out():
        (good := tasks.plain.enqueue("ok")).result(30)
        bad = tasks.plain.enqueue("raise")
        assert until(lambda: outcomes(bad)) == ["failed"]
        assert lines_about(good) == []
        return str(good.id) not in worker.log()

    worker = site.worker("--processes", 1, app=APP, env={"TEST_LOGGING": "quiet in task"})
    tasks.set_up.enqueue().result(30)
    until(is_a_success_left_out)  # in a stall, a line goes to the worker's own log as well


def test_a_handler_that_blocks_stops_nothing_and_loses_nothing(site):
    worker = site.worker(app=APP, env={"TEST_LOGGING": "blocking"})
    first = tasks.plain.enqueue("ok")
    effects.await_recorded("blocked")
    late = reaches(handle := tasks.hasty.enqueue("gate"), "failed")
    assert late.error_code == "timeout"
    worker.logs(f"job {handle.id} ended")
    effects.open_gate("handler")
    until(lambda: outcomes(first) + outcomes(handle) == ["succeeded", "failed"])
    assert worker.log().count(f"job {handle.id} ended") == 1


def test_a_tasks_lines_name_its_job_in_the_workers_own_log(site):
    handle = tasks.speak.using(tenant="a b").enqueue("hello")
    assert f'shop: hello job_id={handle.id} kind=speak tenant="a b" attempt=1\n' in site.burst(app=APP).log()

    handle = tasks.speak.using(tenant="acme").enqueue("hello")
    lines = map(json.loads, site.burst("--log-format", "json", app=APP).log().splitlines())
    [line] = [line for line in lines if line["message"] == "hello"]
    assert line.items() >= {"job_id": str(handle.id), "kind": "speak", "tenant": "acme", "attempt": 1}.items()
