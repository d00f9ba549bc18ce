"""What a task does to its own process, branches or variables harms no other job."""

import asyncio
import gc
import signal

import pytest

from surefoot._worker.runner.execution import Executor
from tests.stops import tasks
from tests.support import effects
from tests.support.waiting import reaches, until

APP = "tests.stops.tasks:app"
EXITS = [(name, where) for name in ("exit", "interrupt", "generator") for where in ("gather", "group", "thread")]


def exit_beside_a_neighbour(exits):
    neighbour = tasks.neighbour.enqueue()
    effects.await_recorded("neighbour")
    for handle in [tasks.exiting.enqueue(*case) for case in exits]:
        assert reaches(handle, "failed", 20).error_code == "error"
    effects.open_gate()
    assert neighbour.result(30) == 1


def test_a_branch_that_exits_fails_only_its_job(site):
    site.worker(app=APP)
    exit_beside_a_neighbour([*EXITS, ("exit", "callback")])


def test_a_branch_that_exits_does_not_end_the_host(site):
    async def main():
        async with tasks.app.worker(grace=0):
            await asyncio.to_thread(exit_beside_a_neighbour, EXITS)
        return "went on"

    try:
        assert asyncio.run(main()) == "went on"
    except KeyboardInterrupt:
        pytest.fail("the host was interrupted")


def test_a_fork_that_is_terminated_at_once_ends(site):
    site.worker(app=APP)
    assert tasks.terminating.enqueue().result(60) == [-signal.SIGTERM] * 20


def test_a_runs_variables_go_with_it(site):
    site.worker(app=APP)
    for task in tasks.holding, tasks.async_holding:
        for how in "suspends", "raises", "step raises", "times out", "branches":
            reaches(task.enqueue(how), "waiting" if how in ("suspends", "branches") else "failed")
            until(lambda: tasks.count_ballast.enqueue().result(30) == 0, 5, f"{task.kind} kept them: {how}")
    for handle in [tasks.holding.enqueue("branches") for _ in range(10)]:  # each sees the others' stacks
        reaches(handle, "waiting")
    until(lambda: tasks.count_ballast.enqueue().result(30) == 0, 5)


@pytest.mark.parametrize("where", ["import", "lifespan"])
def test_a_worker_refuses_gevents_threads(site, where):
    patching = "patch_all()" if where == "import" else "app.lifespan(lambda: (yield patch_all()))"
    source = f"from gevent.monkey import patch_all\nimport surefoot\napp = surefoot.App()\n{patching}\n"
    (site.folder / "green.py").write_text(source + "app.task('nothing')(lambda ctx: None)")
    worker = site.worker(app="green:app", wait=False)
    assert worker.wait(30) != 0
    assert "gevent has monkey-patched" in worker.log()


def test_a_worker_that_has_left_is_not_kept_alive(site):
    def executors():
        gc.collect()
        return sum(type(each) is Executor for each in gc.get_objects())

    async def main():
        async with tasks.app.worker():
            pass

    before = executors()
    asyncio.run(main())
    until(lambda: executors() <= before, 10)
