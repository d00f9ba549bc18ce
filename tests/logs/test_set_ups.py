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
    env = {"TEST_LOGGING": "dict"}
    lost = tasks.awaited.enqueue("gate|ok")
    doomed = site.worker("--lease", 1, app=APP)
    reaches(lost, "running")
    doomed.kill()

    worker = site.worker("--lease", 2, app=APP, env=env)
    late, crashing = tasks.hasty.enqueue("gate"), tasks.plain.enqueue("kill")
    for handle, state in (late, "failed"), (crashing, "failed"), (lost, "succeeded"):
        reaches(handle, state)
    assert worker.stop() == 0
    assert "code=timeout" in lines_about(late)[-1].text
    assert "code=crashed" in lines_about(crashing)[-1].text
    assert outcomes(late).count("failed") == outcomes(crashing).count("failed") == 1
    assert "lost its worker" in lines_about(lost)[0].text


def test_the_line_of_a_job_that_is_killed_with_the_last_runner_is_not_lost(site):
    worker = site.worker("--grace", 0, app=APP, env={"TEST_LOGGING": "dict"})
    handle = tasks.speak.enqueue("hello", "hold_gil:60")
    effects.await_recorded("line", text="with an extra")
    assert worker.stop() == 0
    assert outcomes(handle) == ["retry"]


def test_a_handler_on_the_console_replaces_the_workers_own_log(site):
    handle = tasks.speak.enqueue("hello")
    log = site.burst(app=APP, env={"TEST_LOGGING": "console in lifespan"}).log()
    lines = [line for line in log.splitlines() if str(handle.id) in line]
    assert len(lines) == 4
    assert all(line.startswith(f"app: {handle.id} ") for line in lines)
    assert "Logging error" not in log


def test_the_level_that_a_task_sets_holds_from_then_on(site):
    worker = site.worker(app=APP, env={"TEST_LOGGING": "quiet in task"})
    tasks.set_up.enqueue().result(30)
    good, bad = tasks.plain.enqueue("ok"), tasks.plain.enqueue("raise")
    site.await_states(succeeded=2, failed=1)
    assert worker.stop() == 0
    assert (lines_about(good), outcomes(bad)) == ([], ["failed"])
    assert str(good.id) not in worker.log()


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
