"""The how-to pages."""

from collections import Counter

import pytest

import surefoot
from tests.support.waiting import reaches, until


def most_at_once(infos):
    return max(sum(other.started_at <= info.started_at < other.finished_at for other in infos) for info in infos)


def succeeded(handles):
    return [reaches(handle, "succeeded") for handle in handles]


def test_locks(open_page):
    page = open_page("docs/how-to/locks.md")
    page.worker()
    page.run("in_order")
    runs = succeeded(page["in_order"])
    assert most_at_once(runs) == 1
    assert runs == sorted(runs, key=lambda run: run.started_at)

    page.run("def request_sync")
    holder = page["app"].enqueue("unknown", lock="mail")  # stands for a run that lasts until it is cancelled
    requests = [page["request_sync"]("mail", version) for version in (1, 2, 3)]
    assert len(set(requests)) == 1
    holder.cancel()
    assert requests[0].result(30) == 3
    assert page["request_sync"]("mail", 4).result(30) == 4


def test_limits(open_page, site):
    page = open_page("docs/how-to/limits.md")
    tasks = page.tasks
    jobs = [tasks.summarise.using(tenant=tenant).job() for tenant in "abababa"]
    handles = tasks.app.enqueue_many([tasks.translate.job(), tasks.translate.job(), *jobs])
    book = tasks.translate_book.enqueue(["a" * 200_000] * 2)
    site.burst(app="tasks:app")
    assert book.info().waiting_for["limits"] == ["tokens"]
    infos = [handle.info() for handle in handles]
    runs = [info for info in infos if info.state == "succeeded"]
    assert most_at_once(runs) == 2
    started = Counter(run.tenant for run in runs)
    assert started[None] == 2
    assert started["a"] <= 3 < started["a"] + started["b"]
    assert {(info.state, info.reason, info.attempts) for info in infos if info not in runs} == {("queued", "limit", 0)}


def test_fairness(open_page):
    page = open_page("docs/how-to/fairness.md")
    ping = page.tasks.ping
    unserved = ping.using(queue="other").enqueue()
    page.worker("--queue")
    succeeded([ping.enqueue(), ping.using(queue="mail").enqueue()])
    assert unserved.info().reason == "worker"


def test_schedules(open_page, site):
    page = open_page("docs/how-to/schedules.md")
    page.worker()
    page.run("app.schedule(")
    assert [schedule.name for schedule in page["app"].list_schedules(tenant="acme")] == ["weekly"]
    until(lambda: site.sql("select id from surefoot.jobs where lock = 'live' and result::text = '\"now\"'"))


def test_not_running(open_page, site):
    open_page("docs/how-to/not-running.md")
    assert site.command("migrate", "tasks:app").returncode == 0
    shown = site.command("show", site.command("enqueue", "pnig").stdout.strip()).stdout
    assert "No worker has ever known the kind 'pnig'; did you mean 'ping'?" in shown


def test_steps(open_page):
    page = open_page("docs/how-to/steps.md")
    first = page.worker()
    page.run("digest.enqueue")
    until(lambda: page["handle"].info().reason == "signal")
    first.kill()
    second = page.worker()
    page.run("handle.signal")
    assert page["handle"].info().attempts > 1
    printed = first.log() + second.log()
    assert (printed.count("fetching pantry"), printed.count("publishing")) == (1, 1)

    rejected = page["digest"].enqueue("larder")
    rejected.signal("review", {"approved": False})
    with pytest.raises(surefoot.JobFailed, match="rejected"):
        rejected.result(30)

    assert page.tasks.define.enqueue("tea").result(30) == "no definition"


def test_batches(open_page, site):
    page = open_page("docs/how-to/batches.md")
    site.sql("create table visit (page integer)")
    page.worker()
    page.run("handle.result")
    assert page["vector"] == [6.0, 1.0]
    assert reaches(page.tasks.embed.enqueue(""), "failed").error_code == "empty"
    succeeded([page.tasks.record.enqueue(number) for number in (1, 2)])
    assert site.sql("select page from visit order by 1") == [(1,), (2,)]


def test_streams(open_page):
    page = open_page("docs/how-to/streams.md")
    page.worker()
    page.run("handle.stream")
    assert page["handle"].result(30) == "".join(page["shown"].values())


def test_agent(open_page):
    page = open_page("docs/how-to/agent.md")
    worker = page.worker()
    page.run("handle.signal")
    declined = page["agent"].enqueue("And again?")
    assert reaches(declined, "waiting").waiting_for["signals"] == ["approve-1"]
    declined.signal("approve-1", False)
    assert declined.result(30) == "The refund was declined."
    assert worker.log().count("refunding 7") == 1

    wordy = page["agent"].enqueue("a" * 400_000)
    assert "never fit the limit 'tokens'" in reaches(wordy, "failed").error
