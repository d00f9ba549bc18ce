"""The pages on roles, backups and upgrades."""

import os

from psycopg.conninfo import make_conninfo

import surefoot
from tests.support.waiting import reaches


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
    assert "Published 2 task" in open_page("docs/operations/upgrades.md").run("surefoot migrate")
