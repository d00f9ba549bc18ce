"""How the folder `from_0_1` was made. It is never made again, since it stands for what users have stored.

In a checkout of 0.1, with 0.1 installed and this folder copied in: `python -m tests.upgrade.fill`.
"""

import json
import tempfile
from pathlib import Path

import pytest

from surefoot.db import schema  # isort: skip

from tests.support import effects
from tests.support.site import Server, Site
from tests.support.waiting import reaches, until
from tests.upgrade import reading, tasks
from tests.upgrade.stored import put_away
from tests.upgrade.tasks import HOUR, app, echo

APP = "tests.upgrade.tasks:app"
YEAR = 365 * 24 * HOUR


def run_until_they_rest(site):
    jobs = {
        "succeeded": echo.using(key="order-7", tenant="acme").enqueue("succeeded \N{SNOWMAN}"),
        "sealed succeeded": tasks.sealed.using(key="order-8").enqueue("sealed succeeded"),
        "erased": tasks.discreet.enqueue("erased"),
        "fleeting": tasks.fleeting.enqueue("fleeting"),
        "failed": tasks.refuse.enqueue("failed"),
        "backing off": tasks.flaky.enqueue("backing off"),
        "cancelled": echo.using(delay=HOUR).enqueue("cancelled"),
        "expired": app.enqueue("unknown", expires=0.01),
        "uncertain": tasks.doubt.enqueue(),
        "open once": tasks.pay.enqueue("open once", "broken"),
        "closed once": tasks.pay.enqueue("closed once", "well"),
        "napping": tasks.nap.enqueue("napping", HOUR),
        "hibernating": tasks.nap.enqueue("hibernating", YEAR),
        "pipeline": tasks.pipeline.using(tenant="acme").enqueue("pipeline"),
        "sealed pipeline": tasks.sealed_pipeline.enqueue("sealed pipeline"),
        "parent": tasks.parent.enqueue(),
        "impatient": tasks.impatient.enqueue(),
        **{f"metered {n}": tasks.metered.enqueue(f"metered {n}") for n in (1, 2, 3)},
    }
    jobs["cancelled"].cancel()
    jobs["pipeline"].signal("vote", "first")
    jobs["sealed pipeline"].signal("vote", "first")
    site.sql("update surefoot.schedule set declared_at = now() - interval '2 hours'")
    worker = site.worker(app=APP)
    until(lambda: jobs["erased"].info().erased and jobs["expired"].info().state == "failed")
    until(lambda: site.value("select count(*) from surefoot.signal") == 0)
    assert worker.stop() == 0
    site.burst(app=APP)
    return jobs


def die_while_they_run(site):
    worker = site.worker("--lease", 3, app=APP)
    for handle in app.enqueue_many(tasks.bulk.job("succeeded in bulk") for _ in range(8)):
        handle.result(30)
    bundled = app.enqueue_many(tasks.bulk.job(f"running bundle {n}", slow=True) for n in range(4))
    reaches(bundled[0], "running")
    jobs = {
        **{f"running bundle {n}": handle for n, handle in enumerate(bundled)},
        "running": echo.enqueue("running", slow=True),
        "running, cancelled": echo.enqueue("running, cancelled", slow=True),
        "running at most once": tasks.send.enqueue("running at most once", slow=True),
        "running transaction": tasks.book.enqueue("running transaction"),
        "running once": tasks.pay.enqueue("running once", "slow"),
        "holding a lock": echo.using(lock="account", tenant="acme").enqueue("holding a lock", slow=True),
        "holding a permit": tasks.narrow.using(tenant="acme").enqueue("holding a permit", slow=True),
    }
    for label, handle in jobs.items():
        reaches(handle, "running")
        effects.await_recorded("did", label=label)
    worker.kill()
    jobs["running, cancelled"].cancel()
    until(lambda: not site.value("select bool_or(surefoot.holds_lease(w)) from surefoot.worker w"))
    return jobs


def leave_in_line(site):
    run(site, "pause", "mail")
    file = app.files.for_tenant("acme").put(b"named by a job", "report.txt")
    bundled = app.enqueue_many(tasks.bulk.using(tenant="acme").job(f"ready bundle {n}") for n in range(6))
    by_sql = site.value("""select surefoot.enqueue('echo', '{"label": "by SQL"}', priority => 3)""")
    return {
        **{f"ready bundle {n}": handle for n, handle in enumerate(bundled)},
        **{f"blocked {n}": echo.using(lock="account", tenant="acme").enqueue(f"blocked {n}") for n in (1, 2)},
        "by SQL": app.get(by_sql),
        "ready at most once": tasks.send.enqueue("ready at most once"),
        "ready and sealed": tasks.sealed.enqueue("ready and sealed"),
        "sealed by choice": echo.using(encrypted=True).enqueue("sealed by choice"),
        "wanting a permit": tasks.narrow.using(tenant="acme").enqueue("wanting a permit"),
        "coalescing": echo.using(coalesce="index", delay=HOUR).enqueue("coalescing"),
        "scheduled": echo.using(delay=HOUR).enqueue("scheduled"),
        "scheduled with a lock": echo.using(delay=HOUR, lock="other").enqueue("scheduled with a lock"),
        "far off": echo.using(delay=YEAR).enqueue("far off"),
        "expiring": echo.using(expires=HOUR).enqueue("expiring"),
        "expiring far off": echo.using(expires=YEAR).enqueue("expiring far off"),
        "paused": tasks.mail.enqueue("paused"),
        "reading a file": tasks.read.using(tenant="acme").enqueue(file),
        "unknown": app.enqueue("unknown"),
    }


def let_others_in(site):
    """Gives the tokens."""
    for level in "producer", "worker", "task", "admin":
        site.sql(f"create role upgraded_{level} login")
        run(site, "grant", f"upgraded_{level}", "--as", level)
    site.sql("grant insert on ledger to upgraded_worker")
    site.sql(
        "create view report as select kind, state, count(*), surefoot.backlog('mail') from surefoot.jobs group by 1, 2"
    )
    site.sql(
        "create function greet(name text) returns uuid "
        "return surefoot.enqueue('echo', json_build_object('label', name))"
    )
    options = {"acme": ["--tenant", "acme"], "admin": ["--admin", "--name", "ops"], "revoked": []}
    tokens = {name: run(site, "token", "create", *given) for name, given in options.items()}
    run(site, "token", "revoke", tokens["revoked"])
    return tokens


def run(site, *arguments):
    return site.command(*arguments, check=True).stdout.strip()


def fill(site, store):
    site.sql("create table ledger (label text)")
    run(site, "migrate", APP)
    jobs = run_until_they_rest(site) | die_while_they_run(site) | leave_in_line(site)
    jobs["pipeline"].signal("vote", "second")  # which no worker has seen
    jobs["sealed pipeline"].signal("vote", "second")
    files = {"kept": app.files.put(b"kept", "kept.txt"), "brief": app.files.put(b"brief", "brief.txt", expires=HOUR)}
    tokens = let_others_in(site)
    for table in (
        "running where others is not null",
        "ready where others is not null",
        "permit",
        "start_count",
        "holder",
    ):
        assert site.sql(f"select 1 from surefoot.{table}"), table

    counts = site.sql("select id, (select count(*) from surefoot.events(id, 0)) from surefoot.jobs order by id")
    return {
        "at": site.value("select now()"),
        "ids": {label: handle.id for label, handle in jobs.items()},
        "tokens": tokens,
        "files": {label: file.path for label, file in files.items()},
        "store": {str(path.relative_to(store)): path.read_text() for path in store.rglob("*") if path.is_file()},
        "report": reading.read_report(site),
        "lists": {name: json.loads(run(site, *name.split(), "--json")) for name in ("token list", "schedules")},
        "jobs": {str(job_id): reading.read_job(job_id, count) for job_id, count in counts},
    }


def main():
    assert schema.version() == 1, "this must run on 0.1"
    with Server.running() as server, tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        store = Path(folder, "files")
        store.mkdir()
        for name, value in (tasks.KEYS | {"SUREFOOT_FILES": str(store), "PGTZ": "UTC"}).items():
            patch.setenv(name, value)
        with Site(server, Path(folder), patch, template="template0") as site:
            put_away(site, fill(site, store))


if __name__ == "__main__":
    main()
