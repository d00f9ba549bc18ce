"""The pages on retention, roles, backups and upgrades."""

import os

import pytest
from psycopg.conninfo import make_conninfo

import surefoot
from tests.support.waiting import reaches, until


def test_retention(open_page, site):
    page = open_page("docs/operations/retention.md")
    page.tasks.ping.enqueue()
    handle = page.tasks.screen.enqueue("Name")
    page.worker()
    assert handle.result(30)
    until(lambda: site.states() == {"succeeded": 1})
    with site.connect() as conn:
        conn.execute("select surefoot.raise_barrier()")  # retention must not move the rows meanwhile
        conn.execute("update surefoot.outcome set finished_at = finished_at - interval '1 h'")
        conn.execute("update surefoot.retention_queue set at = at - interval '1 h'")
    until(lambda: handle.info().erased)
    with pytest.raises(surefoot.ContentExpired):
        handle.result()


def test_roles(open_page, site, monkeypatch):
    page = open_page("docs/operations/roles.md")
    page.run("create role")
    page.run("surefoot grant")
    page.run("create policy")
    site.sql("insert into orders values ('a'), ('a'), ('b')")
    web, worker, tasks = (make_conninfo(site.url, user=f"shop_{name}") for name in ("web", "worker", "tasks"))
    monkeypatch.setenv("TASK_DATABASE_URL", tasks)
    handle = surefoot.App(web).enqueue("count_orders", tenant="a")
    site.burst(app="tasks:app", url=worker)
    assert handle.result(0) == 2


def test_backup(open_page, site):
    page = open_page("docs/operations/backup.md")
    page.variables["PATH"] = f"{site.postgres.bin_dir}{os.pathsep}{os.environ['PATH']}"
    handle = surefoot.App().enqueue("pay")
    page.run("surefoot barrier")
    page.run("pg_restore")
    page.worker()
    handle = page.tasks.app.get(handle.id)
    assert reaches(handle, "uncertain").error_code == "restored"
    assert str(handle.id) in page.run("surefoot retry")
    reaches(handle, "succeeded")
    page.tasks.app.enqueue("unknown")
    assert "Marked 1 job" in page.run("surefoot quarantine\n")
    assert "Removed the marks" in page.run("--lift")


def test_upgrades(open_page):
    assert "Published 1 task" in open_page("docs/operations/upgrades.md").run("surefoot migrate")


def test_capacity(open_page, site, server, monkeypatch):
    page = open_page("docs/operations/capacity.md")
    monkeypatch.setenv("MAIL_DATABASE_URL", site.url)
    monkeypatch.setenv("IMPORTS_DATABASE_URL", site.postgres.url(server.create_database("migrated")))
    handle = page.tasks.load.enqueue("owner")
    site.burst(app="tasks:imports")
    site.burst(app="tasks:mail")
    assert page.tasks.mail.get(handle.result(0)).result(0) == "owner"
    assert site.states() == {"succeeded": 1}
