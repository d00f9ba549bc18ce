"""`job_session`."""

import pytest

from tests.contrib.sqlalchemy_tasks import awrite, misuse, twice, write
from tests.support import effects
from tests.support.leases import kill_and_expire
from tests.support.waiting import reaches, until

both = pytest.mark.parametrize("task", [write, awrite], ids=["sync", "async"])


@pytest.fixture(scope="module")
def site(shared_site):
    shared_site.sql("create table entry (id serial primary key, label text, details json)")
    return shared_site


def start_worker(site):
    return site.worker("--queue=default", app="tests.contrib.sqlalchemy_tasks:app")


def traces(site, label):
    """Rows and follow-up jobs."""
    jobs = "select count(*) from surefoot.jobs where kind = 'follow_up' and payload->>'label' = %s"
    return site.value("select count(*) from entry where label = %s", label), site.value(jobs, label)


class TestWithOneWorker:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def _worker(site):
        worker = start_worker(site)
        yield
        assert worker.stop() == 0

    @both
    @pytest.mark.parametrize(
        ("moves", "rows", "jobs"),
        [
            ("add", 1, 0),
            ("add commit add enqueue", 2, 1),
            ("add enqueue commit add enqueue rollback", 1, 1),
            ("add savepoint add", 2, 0),
            ("add commit add flush close add", 2, 0),
        ],
    )
    def test_a_session_behaves_as_it_does_anywhere(self, site, task, moves, rows, jobs):
        label = f"{task.kind} {moves}"
        task.enqueue(label, moves.split()).result(30)
        assert traces(site, label) == (rows, jobs)

    @both
    @pytest.mark.parametrize("last", ["raise", "raw commit", "connection commit", "connection rollback"])
    def test_nothing_that_a_session_does_commits_without_the_job(self, site, task, last):
        label = f"{task.kind} {last}"
        error = reaches(task.enqueue(label, ["add", "enqueue", "commit", "add", "flush", last]), "failed").error
        assert ("KeyError" if last == "raise" else "cannot commit, roll back or close") in error
        assert traces(site, label) == (0, 0)

    def test_sessions_in_turn_share_the_transaction(self):
        assert twice.enqueue().result(30) == ({"é": [1]}, "serializable")

    def test_a_cancelled_job_leaves_nothing(self, site):
        handle = awrite.enqueue("cancelled", ["add", "commit", "gate"])
        effects.await_recorded("reached", label="cancelled")
        handle.cancel()
        reaches(handle, "cancelled")
        assert traces(site, "cancelled") == (0, 0)

    def test_a_factory_that_would_write_elsewhere_is_refused(self):
        assert "chooses its own connections" in reaches(misuse.enqueue(True), "failed").error
        assert "a sync task needs a sessionmaker" in reaches(misuse.enqueue(False), "failed").error


def test_a_kill_after_a_sessions_commit_leaves_nothing_and_the_next_run_writes_once(site):
    worker = start_worker(site)
    handles = {task.kind: task.enqueue(task.kind, ["add", "enqueue", "commit", "gate"]) for task in (write, awrite)}
    until(lambda: all(effects.recorded("reached", label=label) for label in handles))
    kill_and_expire(worker, site.sql)
    assert [traces(site, label) for label in handles] == [(0, 0)] * 2
    for label in handles:
        effects.open_gate(label)
    start_worker(site)
    for label, handle in handles.items():
        handle.result(60)
        assert (traces(site, label), len(effects.recorded("reached", label=label))) == ((1, 1), 2)
