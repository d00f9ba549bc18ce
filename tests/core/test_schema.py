"""Migrating, and running against a schema of another version."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import surefoot
from surefoot._db import schema
from tests.support import tasks
from tests.support.tasks import add

VERSION = schema.version()


def migrate_at_once(site, count):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda _: site.command("migrate"), range(count)))


def test_migrating_from_three_processes_applies_once(blank_site):
    done = migrate_at_once(blank_site, 3)
    assert [run.returncode for run in done] == [0] * 3
    assert sorted("already" in run.stdout for run in done) == [False, True, True]


def test_migrating_under_load_loses_no_job(site):
    site.workers(2, "--concurrency", 2)
    tasks.app.enqueue_many([tasks.aplain.job("sleep:0.02") for _ in range(600)])
    with site.connect() as conn:
        add.using(conn=conn, key="open").enqueue(1)
        site.sql("update surefoot.migration set functions = 'those of an earlier release'")
        assert [run.stderr for run in migrate_at_once(site, 3)] == [""] * 3
    applied = site.value("select functions from surefoot.migration where version = %s", VERSION)
    assert applied != "those of an earlier release"
    site.await_states(succeeded=601)
    assert site.value("select max(attempts) from surefoot.jobs") == 1


def test_a_migration_that_cannot_get_its_locks_changes_nothing_and_stalls_nobody(site, monkeypatch):
    site.worker()
    newer = schema.Migration(VERSION + 1, VERSION, "create index by_kind on job (kind)")
    monkeypatch.setattr(schema, "migrations", lambda known=schema.migrations(): [*known, newer])  # noqa: B008
    monkeypatch.setattr(schema, "_PATIENCE", 2)
    database = surefoot.App().client.database
    with site.connect() as conn, ThreadPoolExecutor() as pool:
        conn.execute("select surefoot.enqueue('add', '{\"a\": 1}')")
        attempt = pool.submit(database.migrate)
        while not attempt.done():
            site.sql("select surefoot.enqueue('add', '{\"a\": 1}')")
        with pytest.raises(surefoot.SchemaError, match="changed nothing"):
            attempt.result()
    monkeypatch.setattr(schema, "_PATIENCE", 30)
    assert database.migrate() == (VERSION, VERSION + 1)
    site.await_states(succeeded=site.value("select count(*) from surefoot.jobs"))


def test_a_migration_that_running_workers_could_not_use_waits_for_them_to_stop(site, monkeypatch):
    worker = site.worker()
    newer = schema.Migration(VERSION + 1, VERSION + 1, "create index by_kind on job (kind)")
    monkeypatch.setattr(schema, "migrations", lambda known=schema.migrations(): [*known, newer])  # noqa: B008
    database = surefoot.App().client.database
    with monkeypatch.context() as patch:
        patch.setattr(schema, "_PATIENCE", 0)
        patch.setattr(schema, "_SILENCE", "1 hour")
        patch.setattr(schema, "_LOCK_TIMEOUT", "1min")
        pid, host = site.sql("select pid, host from surefoot.worker")[0]
        with pytest.raises(surefoot.SchemaError, match=rf"pid {pid} on {host}.*changed nothing: stop them"):
            database.migrate()
    worker.kill()  # which leaves its row behind
    assert database.migrate() == (VERSION, VERSION + 1)


def test_a_missing_schema_names_the_command_and_spares_the_transaction(blank_site):
    with blank_site.connect() as conn:
        for call in add, add.using(conn=conn):
            with pytest.raises(surefoot.SchemaError, match="run `surefoot migrate`"):
                call.enqueue(1)
        assert conn.execute("select 1").fetchone() == (1,)
    done = blank_site.command("worker", "tests.support.tasks:app")
    assert (done.returncode, done.stderr) == (
        1,
        "error: this database has no surefoot schema: run `surefoot migrate`\n",
    )


def test_an_older_schema_names_the_command(site):
    site.sql("delete from surefoot.migration where version > 1")
    with pytest.raises(
        surefoot.SchemaError, match=f"version 1, and this surefoot needs {VERSION}: run `surefoot migrate`"
    ):
        add.enqueue(1)


def test_a_deploy_can_be_rolled_back_over_a_compatible_schema(site):
    site.sql("insert into surefoot.migration values (%s, %s, 'newer')", VERSION + 1, VERSION)
    assert site.command("migrate").returncode == 0
    assert site.value("select functions from surefoot.migration where version = %s", VERSION + 1) == "newer"
    handle = add.enqueue(1)
    site.burst()
    assert handle.result(0) == 2


def test_an_incompatible_schema_names_both_versions(site):
    site.sql("insert into surefoot.migration values (%s, %s, 'newer')", VERSION + 2, VERSION + 1)
    for command in ["migrate"], ["worker", "tests.support.tasks:app"]:
        done = site.command(*command)
        assert done.returncode == 1
        assert f"schema is version {VERSION + 2}" in done.stderr
        assert f"for version {VERSION}: upgrade surefoot" in done.stderr


def test_migrate_publishes_an_apps_tasks(site):
    handle = surefoot.App().enqueue("urgent")
    assert site.command("migrate", "tests.support.tasks:app").returncode == 0
    assert (handle.info().queue, handle.info().priority) == ("mail", 5)
    assert site.value("select arguments from surefoot.task where kind = 'add'")["required"] == ["a"]


def test_nothing_is_granted_to_public_and_no_function_that_is_called_trusts_the_search_path(site):
    functions = "select proname from pg_proc where pronamespace = 'surefoot'::regnamespace and "
    assert not site.sql(functions + "has_function_privilege('public', oid, 'execute')")
    inheriting = {name for (name,) in site.sql(functions + "prosqlbody is null and proconfig is null")}
    callers = "".join(path.read_text() for path in Path(schema.__file__).parent.glob("*.py"))
    called = set(re.findall(r"surefoot\.(\w+)\(", callers))
    assert "claim" in called
    assert not inheriting & (called | {"enqueue"})
    assert not site.value("select has_schema_privilege('public', 'surefoot', 'usage')")


def test_a_logical_replica_can_find_the_rows_of_the_tables_that_have_no_key(site):
    keyless = "select oid::regclass::text from pg_class where relreplident = 'f'"
    tables = [table for (table,) in site.sql(keyless)]
    assert "surefoot.event" in tables
    for table in tables:
        assert site.sql(f"select distinct * from {table}") == []  # which needs equality for each column
