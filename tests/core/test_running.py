"""What surrounds a task's code, and what that code may throw at it."""

from datetime import date
from decimal import Decimal

import pytest

from tests.core import hooked
from tests.support import effects, tasks

APP = {"app": "tests.core.hooked:app"}


def test_lifespans_surround_the_runner_and_middleware_each_run(site):
    handles = [task.enqueue("raise") for task in hooked.scripted.values()]
    site.burst(**APP)
    assert [e.step for e in effects.recorded("lifespan")] == ["sync in", "async in", "async out", "sync out"]
    for style in tasks.STYLES:
        steps = [e.step for e in effects.recorded("middleware", kind=style)]
        assert steps == ["outer in", "inner in", "inner out", "outer out"]
    assert [handle.info().state for handle in handles] == ["failed"] * 2  # though a middleware swallowed the error


def test_a_lifespan_that_fails_stops_the_worker_with_its_reason(site):
    (site.folder / "broken.py").write_text(
        "import surefoot\napp = surefoot.App()\n"
        "@app.lifespan\ndef connect():\n    raise OSError('no cache')\n    yield\n"
    )
    done = site.command("worker", "broken:app")
    assert done.returncode == 1
    assert "lifespan failed: OSError: no cache" in done.stderr
    assert "broken.py, line 5" in done.stderr
    assert "Traceback" not in done.stderr


def test_arguments_and_results_follow_their_annotations(site):
    lines = [hooked.Line(unitPrice=Decimal("0.10"))]
    handle = hooked.invoice.enqueue(date(2030, 1, 2), lines, seal=b"\xff\0", copies=2)
    site.burst(**APP)
    assert handle.result(0) == [hooked.Invoice(date(2030, 1, 2), lines, b"\xff\0")]
    assert hooked.app.get(handle.id).result(0) == handle.result(0)


def test_no_run_sees_the_context_variables_of_another(site):
    handles = [task.enqueue() for task in (hooked.sync_variable, hooked.async_variable) for _ in range(5)]
    site.burst("--concurrency", 1, **APP)
    assert [handle.result(0) for handle in handles] == ["clean"] * 10


@pytest.mark.parametrize("task", [hooked.unruly, hooked.aunruly], ids=tasks.STYLES)
def test_no_result_or_error_harms_the_batch_or_the_worker(site, task):
    codes = dict.fromkeys(["object", "huge", "nan", "surrogate"], "bad_result") | {"memory": "memory"}
    codes |= dict.fromkeys(["nul error", "unprintable", "exit", "interrupt", "cancelled", "stop iteration"], "error")
    codes |= {"bad snooze": "error", "own verdict": "error", "fine": None}
    handles = dict(zip(codes, hooked.app.enqueue_many([task.job(how) for how in codes]), strict=True))
    odd_code = task.enqueue("nul code")
    worker = site.burst(**APP)
    assert {how: handle.info().error_code for how, handle in handles.items()} == codes
    assert {handle.info().attempts for handle in handles.values()} == {1}
    assert len(handles["nul error"].info().error) < 40_000
    assert odd_code.info().error_code.startswith("a\\x00\n")
    assert all(line[:2] == "20" for line in worker.log().splitlines())


def test_an_at_most_once_job_whose_result_cannot_be_stored_is_uncertain(site):
    handle = hooked.mistyped.enqueue()
    site.burst(**APP)
    assert (handle.info().state, handle.info().error_code) == ("uncertain", "bad_result")


def test_verdicts_count_from_inside_a_task_group(site):
    handles = [hooked.grouped.enqueue(verdicts) for verdicts in (["Fail"], ["Fail", "Fail"], ["Fail", "Uncertain"])]
    site.burst(**APP)
    assert [(handle.info().state, handle.info().error_code) for handle in handles] == [
        ("failed", "inside"),
        ("failed", "inside"),
        ("uncertain", "inside"),
    ]


def test_names_may_be_enums_and_an_async_task_may_have_a_plain_decorator(site):
    site.worker(**APP)
    assert hooked.named_by_enum.using(tenant=hooked.Name.OTHER).enqueue().result(30) == "seen"


def test_a_task_may_fork(site):
    site.worker(**APP)
    assert hooked.forking.enqueue().result(30) == [3, 0, "seen"]


def test_a_tasks_own_lines_are_logged_and_a_librarys_chatter_is_not(site):
    hooked.chatty.enqueue()
    log = site.burst(**APP).log()
    assert "the task's own line" in log
    assert "a library's line" not in log


def test_only_a_transactional_task_has_a_connection(site):
    handle = hooked.no_conn.enqueue()
    site.burst(**APP)
    assert "guarantee='transactional'" in handle.info().error
