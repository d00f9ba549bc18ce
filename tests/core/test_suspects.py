"""Jobs that need a process of their own hold up no others, and only a culprit pays for a crash."""

import shutil

import psutil
import pytest

from tests.support import effects, tasks
from tests.support.claiming import Claimant
from tests.support.site import COMMAND
from tests.support.waiting import throughout

ONE_PROCESS_ONLY = """
import os
import surefoot
from tests.support import effects, tasks

effects.record("import")
if len(effects.recorded("import")) > 1 and not effects.is_open("import"):
    {trouble}
app = surefoot.App()
tasks.declare("apart", on=app, isolated=True, priority=9)
tasks.declare("shared", on=app)
"""


def test_only_the_job_that_kills_its_container_spends_attempts(site):
    neighbours = [tasks.single_try.enqueue("gate|gate|gate|ok", "neighbour") for _ in range(3)]
    culprit = tasks.single_try.enqueue("gate", "culprit")
    for run in 1, 2, 3, 4:
        worker = site.worker()
        effects.await_recorded("start", label="culprit", attempt=run)
        effects.await_recorded("start", 3, label="neighbour", attempt=run)
        worker.kill()
        site.sql("select surefoot.end_runs_of(id, 'lost', 'lost', null) from surefoot.worker")
        assert site.states().get("failed", 0) == (run == 4)
    assert culprit.info().error_code == "lost"
    assert [handle.result(0) for handle in neighbours] == [4] * 3


def test_a_culprit_is_found_among_steady_work_and_a_newcomer_cannot_frame_a_suspect(site):
    def lose_all(number):
        claimant = Claimant(conn, tasks.app, worker_id=number)
        claimant.scan()
        assert len(claimant.claim(2)) == 2
        site.sql("select surefoot.end_runs_of(%s, 'lost', 'lost', null)", number)

    def lose_with_a_newcomer(numbers):
        newcomer = tasks.add.enqueue(1)
        for number in numbers:
            lose_all(number)
        newcomer.cancel()

    with site.connect(autocommit=True) as conn:
        innocent = tasks.single_try.enqueue()
        lose_with_a_newcomer([1, 2, 3])
        lose_with_a_newcomer([4, 5, 6])
        assert innocent.info().state == "queued"
        innocent.cancel()

        culprit = tasks.single_try.enqueue()
        for number in range(7, 12):
            lose_with_a_newcomer([number])
        assert (culprit.info().state, culprit.info().attempts) == ("failed", 5)


def test_suspects_take_a_few_processes_and_hold_up_no_other_job(site):
    crowd = tasks.app.enqueue_many([tasks.aplain.using(priority=9).job("gate")] * 40)
    worker = site.worker("--concurrency", 40)
    for run in 1, 2:
        psutil.Process(effects.await_recorded("start", 40, attempt=run)[0].pid).kill()
    effects.await_recorded("start", 8, attempt=3)
    assert tasks.add.enqueue(1).result(30) == 2
    throughout(0.5, lambda: len(worker.family()) <= 3 + 8)  # with the supervisor, the forkserver and the shared runner
    effects.open_gate()
    assert [handle.result(30) for handle in crowd] == [3] * 40


@pytest.mark.parametrize("trouble", ["os._exit(1)", "effects.pass_gate('import')"])
def test_an_isolated_runner_that_does_not_start_stops_no_other_claim(site, trouble):
    (site.folder / "once.py").write_text(ONE_PROCESS_ONLY.format(trouble=trouble))
    site.worker("--concurrency", 2, "--no-preload", app="once:app")
    apart = [tasks.app.enqueue("apart") for _ in range(3)]
    assert tasks.app.enqueue("shared").result(30) == 1
    effects.open_gate("import")
    assert [handle.result(30) for handle in apart] == [1] * 3


def test_runners_start_after_the_temporary_directory_is_removed(site):
    (folder := site.folder / "tmp").mkdir()
    site.worker(env={"TMPDIR": str(folder)})
    shutil.rmtree(folder)
    assert [handle.result(30) for handle in (tasks.alone.enqueue(), tasks.plain.enqueue("kill|ok"))] == [1, 2]


def test_a_worker_short_of_file_descriptors_runs_fewer_isolated_jobs(site):
    apart = [tasks.alone.using(priority=9).enqueue("gate") for _ in range(20)]
    worker = site.worker(program=["sh", "-c", 'ulimit -n 40 && exec "$@"', "sh", *COMMAND])
    worker.logs("raise `ulimit -n`")
    assert tasks.add.enqueue(1).result(30) == 2
    effects.open_gate()
    assert [handle.result(30) for handle in apart] == [1] * 20
