"""With only `sentry_sdk.init()`, each failure is one event. The real SDK sends them to a server on this host."""

import json
import subprocess
import sys

import pytest

from surefoot.sealing.pairs import new_private_key, public_key_of
from tests.logs import tasks
from tests.support.sentry import sentry_server
from tests.support.waiting import until

APP = "tests.logs.tasks:app"


@pytest.fixture
def events(monkeypatch):
    with sentry_server() as (dsn, received):
        monkeypatch.setenv("TEST_DSN", dsn)
        yield received


def summary(events):
    tags = [(event["tags"], event["exception"]["values"][-1]["type"]) for event in events]
    return sorted((tag["job_id"], tag["kind"], int(tag["attempt"]), tag["code"], name) for tag, name in tags)


def until_reported(handle, events):
    until(lambda: any(event["tags"]["job_id"] == str(handle.id) for event in events))
    return handle


@pytest.mark.parametrize(
    ("how", "options"),
    [("sentry", ["--log-level", "critical"]), ("sentry_with_log_events in lifespan", ["--max-jobs", 3])],
)
def test_each_failure_is_one_event(site, events, how, options):
    twice, refused = tasks.awaited.enqueue("raise"), tasks.plain.enqueue("fail")
    raising, _, returning = (tasks.many.enqueue(item) for item in ("raise", "ok", "return"))
    odd = tasks.app.enqueue("speak", {"text": 1})
    tasks.plain.enqueue("snooze:3600"), tasks.nap.enqueue(), tasks.plain.enqueue("ok")
    log = site.burst(*options, app=APP, env={"TEST_LOGGING": how}).log()

    # One at a time, since each may end its runner, which takes along what Sentry has yet to send. The worker stays
    # meanwhile, since one that exits waits only so long for another runner.
    worker = site.worker(*options, app=APP, env={"TEST_LOGGING": how}, wait=False)
    late = until_reported(tasks.hasty.enqueue("gate"), events)
    crashing = until_reported(tasks.plain.enqueue("kill"), events)
    assert worker.stop() == 0
    log += worker.log()

    assert summary(events) == sorted(
        [
            (str(twice.id), "awaited", 1, "error", "ValueError"),
            (str(twice.id), "awaited", 2, "error", "ValueError"),
            (str(refused.id), "plain", 1, "refused", "Fail"),
            (str(late.id), "hasty", 1, "timeout", "JobFailed"),
            (str(raising.id), "many", raising.info().attempts, "error", "KeyError"),
            (str(returning.id), "many", returning.info().attempts, "error", "ValueError"),
            (str(odd.id), "speak", 1, "bad_payload", "InvalidInput"),
            (str(crashing.id), "plain", crashing.info().attempts, "crashed", "JobFailed"),
        ]
    )
    assert "secret error" in json.dumps(events)
    assert "secret" not in log


def test_an_event_holds_nothing_of_other_jobs_or_of_an_encrypted_one(site, events, monkeypatch):
    monkeypatch.setenv("SUREFOOT_PRIVATE_KEY", private := new_private_key())
    monkeypatch.setenv("SUREFOOT_PUBLIC_KEY", public_key_of(private))
    tasks.speak.using(priority=2).enqueue("a neighbour's")
    tasks.speak.using(priority=1, encrypted=True).enqueue("classified", "raise")
    handle = tasks.speak.using(tenant="acme").enqueue("its own", "raise")
    site.burst("--concurrency", 1, app=APP, env={"TEST_LOGGING": "sentry_with_log_events"})

    by_tenant = {event["tags"].get("tenant"): event for event in events}
    assert (len(events), set(by_tenant)) == (2, {None, "acme"})
    assert by_tenant["acme"]["tags"]["job_id"] == str(handle.id)
    assert "its own" in json.dumps(by_tenant["acme"]["breadcrumbs"])
    assert "classified" not in json.dumps(events)
    assert "neighbour's" not in json.dumps(events)


def test_nor_do_the_events_that_an_encrypted_job_sends_itself(site, events, monkeypatch):
    monkeypatch.setenv("SUREFOOT_PRIVATE_KEY", private := new_private_key())
    monkeypatch.setenv("SUREFOOT_PUBLIC_KEY", public_key_of(private))
    for task in tasks.complain, tasks.forget:
        task.using(encrypted=True).enqueue("classified")
    site.burst(app=APP, env={"TEST_LOGGING": "sentry_with_log_events"})
    texts = sorted(event.get("message") or event["logentry"]["message"] for event in events)
    assert texts == ["(encrypted)", "a background task or callback failed: %s", "declined %s", "odd"]
    assert "classified" not in json.dumps(events)


def test_each_run_has_a_trace_of_its_own(site, events):
    tasks.plain.enqueue("raise"), tasks.plain.enqueue("raise")
    site.burst("--concurrency", 1, app=APP, env={"TEST_LOGGING": "sentry"})
    first, second = (event["contexts"]["trace"]["trace_id"] for event in events)
    assert first != second


def test_one_exception_that_fails_two_runs_is_two_events(site, events):
    tasks.again.enqueue()
    site.burst(app=APP, env={"TEST_LOGGING": "sentry"})
    assert [event[2] for event in summary(events)] == [1, 2]


HOST = """
import asyncio
from tests.logs import tasks

async def host():
    async with tasks.app.worker():
        for handle in await tasks.plain.aenqueue("raise"), await tasks.hasty.aenqueue("gate"):
            while (await handle.ainfo()).state != "failed":
                await asyncio.sleep(0.02)

asyncio.run(host())
"""


def test_a_worker_inside_a_host_tells_sentry_too(site, events, monkeypatch):
    monkeypatch.setenv("TEST_LOGGING", "sentry_with_log_events")
    subprocess.run([sys.executable, "-c", HOST], check=True, timeout=60)
    assert sorted(event[-2:] for event in summary(events)) == [("error", "ValueError"), ("timeout", "JobFailed")]
