"""The table of guarantees, cell by cell, for sync and async tasks."""

import os
import signal

import pytest

import surefoot
from tests.support import effects, tasks
from tests.support.leases import kill_and_expire
from tests.support.tasks import GUARANTEES, STYLES
from tests.support.waiting import reaches, throughout, until

EVERY_KIND = [(guarantee, style) for guarantee in GUARANTEES for style in STYLES]


@pytest.fixture(autouse=True)
def _ledger(site):
    tasks.create_ledger(site)


def enqueue_each(family, script):
    return {kind: family[kind].enqueue(script, label="/".join(kind)) for kind in EVERY_KIND}


def ends(handles):
    """By guarantee: the state, code and number of runs, which must be the same for sync and async."""
    found = {}
    for (guarantee, _), handle in handles.items():
        info = until(lambda handle=handle: (info := handle.info()).state.ended and info)
        end = (info.state, info.error_code, info.attempts)
        assert found.setdefault(guarantee, end) == end
    return found


def written(attempt):
    return [("transactional/async", attempt), ("transactional/sync", attempt)]


def test_returning(site):
    handles = enqueue_each(tasks.scripted, "ok")
    site.burst()
    assert ends(handles) == dict.fromkeys(GUARANTEES, ("succeeded", None, 1))
    assert [handle.result() for handle in handles.values()] == [1] * 6
    assert tasks.ledger(site) == written(1)


@pytest.mark.parametrize(
    ("script", "end"), [("fail", ("failed", "refused", 1)), ("doubt", ("uncertain", "no_answer", 1))]
)
def test_raising_a_verdict(site, script, end):
    handles = enqueue_each(tasks.scripted, script)
    site.burst()
    assert ends(handles) == dict.fromkeys(GUARANTEES, end)
    assert tasks.ledger(site) == []
    with pytest.raises(surefoot.JobFailed) as raised:
        handles["at_least_once", "sync"].result()
    assert (raised.value.state, raised.value.code) == end[:2]


@pytest.mark.parametrize(
    ("family", "script", "code"), [(tasks.scripted, "raise", "error"), (tasks.hasty, "sleep:60", "timeout")]
)
def test_raising_or_timing_out_every_time(site, family, script, code):
    handles = enqueue_each(family, script)
    site.worker()
    found = ends({kind: handle for kind, handle in handles.items() if kind[1] == "sync"})
    assert found == {
        "at_least_once": ("failed", code, 3),
        "transactional": ("failed", code, 3),
        "at_most_once": ("uncertain", code, 1),
    }
    assert ends(handles) == found
    assert tasks.ledger(site) == []


def test_raising_once(site):
    handles = enqueue_each(tasks.scripted, "raise|ok")
    site.burst()
    assert ends(handles) == {
        "at_least_once": ("succeeded", None, 2),
        "transactional": ("succeeded", None, 2),
        "at_most_once": ("uncertain", "error", 1),
    }
    assert tasks.ledger(site) == written(2)


def test_snoozing(site):
    handles = enqueue_each(tasks.scripted, "snooze:0|snooze:0|snooze:0|snooze:0|ok")
    site.burst()
    assert ends(handles) == dict.fromkeys(GUARANTEES, ("succeeded", None, 5))
    assert tasks.ledger(site) == written(5)


def test_the_process_dying(site):
    handles = enqueue_each(tasks.scripted, "gate|ok")
    site.worker()
    for pid in {start.pid for start in effects.await_recorded("start", 6)}:
        os.kill(pid, signal.SIGKILL)
    assert ends(handles) == {
        "at_least_once": ("succeeded", None, 2),
        "transactional": ("succeeded", None, 2),
        "at_most_once": ("uncertain", "crashed", 1),
    }
    assert tasks.ledger(site) == written(2)


def test_the_host_dying(site):
    handles = enqueue_each(tasks.scripted, "gate|ok")
    first = site.worker()
    effects.await_recorded("start", 6)
    kill_and_expire(first, site.sql)
    site.worker()
    assert ends(handles) == {
        "at_least_once": ("succeeded", None, 2),
        "transactional": ("succeeded", None, 2),
        "at_most_once": ("uncertain", "lost", 1),
    }
    assert tasks.ledger(site) == written(2)


def test_being_cancelled(site):
    handles = enqueue_each(tasks.scripted, "gate")
    site.worker()
    effects.await_recorded("start", 6)
    ids = [handle.id for handle in handles.values()]
    assert len(site.value("select surefoot.cancel(%s)", ids)) == 6  # at once, so that none is a bystander of another
    assert ends(handles) == {
        "at_least_once": ("cancelled", None, 1),
        "transactional": ("cancelled", None, 1),
        "at_most_once": ("uncertain", "interrupted", 1),
    }
    assert tasks.ledger(site) == []
    effects.open_gate()
    throughout(0.2, lambda: not effects.recorded("end"))


def test_shutdown_past_the_grace(site):
    handles = enqueue_each(tasks.scripted, "gate|ok")
    first = site.worker("--lease", 600, "--grace", 1)
    effects.await_recorded("start", 6)
    assert first.stop() == 0
    assert site.states() == {"queued": 4, "uncertain": 2}
    site.burst()
    assert ends(handles) == {
        "at_least_once": ("succeeded", None, 2),
        "transactional": ("succeeded", None, 2),
        "at_most_once": ("uncertain", "interrupted", 1),
    }
    assert tasks.ledger(site) == written(2)


def test_recovery_goes_by_the_code_that_claimed(site):
    """A deploy that relaxes a task must not make a run of the old code repeat."""
    (site.folder / "relaxed.py").write_text(
        "import surefoot\nfrom tests.support.tasks import declare\n"
        "app = surefoot.App()\ndeclare('scripted.at_most_once.sync', on=app)\n"
    )
    handle = tasks.scripted["at_most_once", "sync"].enqueue("gate|ok")
    old = site.worker()
    effects.await_recorded("start")
    kill_and_expire(old, site.sql)
    site.worker(app="relaxed:app")
    assert reaches(handle, "uncertain").error_code == "lost"
    assert len(effects.recorded("start")) == 1


@pytest.mark.parametrize("task", [tasks.scripted["at_most_once", "async"], tasks.at_most_once_in_company])
def test_an_at_most_once_job_is_never_claimed_ahead(site, task):
    site.sql(
        "create table peak (running bigint);"
        "create function note_peak() returns trigger language plpgsql as $$ begin"
        "  insert into public.peak select sum(cardinality(ids)) from surefoot.running; return null; end $$;"
        "create trigger note_peak after insert on surefoot.running execute function note_peak()"
    )
    tasks.app.enqueue_many([task.job() for _ in range(200)])
    site.burst("--concurrency", 3)
    assert site.states() == {"succeeded": 200}
    assert site.value("select max(running) from peak") <= 3


def test_a_claim_is_flushed_even_where_commits_are_asynchronous(site):
    site.sql(f"alter database {site.database} set synchronous_commit = off")
    site.sql(
        "create table seen (setting text);"
        "create function note() returns trigger language plpgsql as $$ begin"
        "  insert into public.seen values (current_setting('synchronous_commit')); return null; end $$;"
        "create constraint trigger note after insert on surefoot.running initially deferred"
        "  for each row execute function note()"
    )
    tasks.plain.enqueue()
    site.burst()
    assert site.sql("select * from seen") == [("on",)]


def test_retryable_spends_attempts_and_leaves_no_doubt(site):
    handles = [tasks.scripted[guarantee, "async"].enqueue("busy") for guarantee in tasks.GUARANTEES]
    site.burst()
    ends = [(info.state, info.error_code, info.attempts) for info in (handle.info() for handle in handles)]
    assert ends == [("failed", "busy", 3), ("failed", "busy", 3), ("failed", "busy", 1)]
