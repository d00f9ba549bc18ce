"""Jobs share nothing by accident: no asyncio task, thread-local or session state."""

import pytest
from psycopg.conninfo import make_conninfo

from tests.boundaries.tasks import app, asql, asyncio_task, customize, leaf, sql, thread, thread_local
from tests.support import effects
from tests.support.servers import pgbouncer
from tests.support.waiting import until

APP = "tests.boundaries.tasks:app"
LEAVE = [
    "create temp table scratch (n integer)",
    "select pg_advisory_lock(7)",
    "listen news",
    "declare held cursor with hold for select 1",
    "select nextval('numbers')",
    "set app.tenant = 'acme'",
    "set session characteristics as transaction isolation level serializable",
]
LOOK = """select json_build_array(
    to_regclass('scratch'), (select count(*) from pg_locks where locktype = 'advisory' and pid = pg_backend_pid()),
    (select count(*) from pg_listening_channels()), (select count(*) from pg_cursors where name = 'held'),
    (select count(*) from pg_prepared_statements where from_sql), coalesce(current_setting('app.tenant', true), ''),
    current_setting('transaction_isolation'), current_user = session_user, pg_backend_pid())"""
CLEAN = [None, 0, 0, 0, 0, "", "read committed", True]


def test_jobs_share_no_asyncio_task_thread_local_or_connection_object(site):
    handles = app.enqueue_many([task.job() for task in (asyncio_task, thread_local) for _ in range(50)])
    threads = app.enqueue_many([thread.job() for _ in range(50)])
    customized = app.enqueue_many([customize.job() for _ in range(3)])
    site.burst("--concurrency", 1, app=APP)
    assert {handle.result(0) for handle in handles} == {False}
    assert [handle.result(0) for handle in customized] == [[]] * 3
    assert effects.recorded("overheard") == []
    assert len({handle.result(0) for handle in threads}) < 50  # a thread that is as good as new is used again


def leave_and_look(site, task, leave):
    """The worker has one slot, so a job starts only once the last has given its connection back."""
    for fails in False, True:
        left = task.enqueue([*leave, "select pg_backend_pid()"], fails)
        until(lambda left=left: left.info().finished_at)
        assert left.info().error_code == ("undone" if fails else None), left.info().error
        leaf.enqueue().result(30)  # on another connection
        assert site.value("select pg_try_advisory_xact_lock(7)")
        *found, pid = task.enqueue([LOOK]).result(30)
        assert found == CLEAN
        assert fails or pid == left.result(0)


def test_a_session_is_as_good_as_new_for_each_job(site):
    site.sql("create sequence numbers")
    site.worker("--concurrency", 1, app=APP)
    for task in sql, asql:
        leave_and_look(site, task, [*LEAVE, "prepare mine as select 1"])
        task.enqueue(["select nextval('numbers')"]).result(30)
        following = task.enqueue(["select lastval()"])
        assert "not yet defined" in until(lambda following=following: following.info().error)


def test_so_it_is_behind_pgbouncer(site):
    site.sql("create sequence numbers")
    with pgbouncer(site.postgres, pool_size=1, prepared_statements=False) as bouncer:
        site.worker("--concurrency", 1, app=APP, env={"TEST_TASK_URL": bouncer.url(site.database)})
        leave_and_look(site, sql, LEAVE)


@pytest.mark.parametrize("task", [sql, asql])
def test_a_connection_that_began_read_only_fails_no_job(site, task_role, task):
    role = f"tasks_of_{site.database}"
    site.sql(f"alter role {role} set default_transaction_read_only = on")
    worker = site.worker(app=APP, env={"TEST_TASK_URL": task_role})
    first = task.enqueue(["select 1"])
    worker.logs("read-only")
    site.sql(f"alter role {role} reset all")
    assert [handle.result(30) for handle in (first, task.enqueue(["select 2"]))] == [1, 2]


def test_idle_connections_make_room_under_a_roles_limit(site):
    role = f"worker_of_{site.database}"
    site.sql(f"create role {role} login; select surefoot.change_access('{role}', 'worker', true)")
    site.worker(app=APP, url=make_conninfo(site.url, user=role))
    pid = sql.enqueue(["select pg_backend_pid()"]).result(30)
    sessions = site.value("select count(*) from pg_stat_activity where usename = %s", role)
    site.sql(f"alter role {role} connection limit {sessions}")
    assert leaf.enqueue("step").result(20) == "step"
    assert site.sql("select from pg_stat_activity where pid = %s", pid) == []


def test_each_job_calculates_as_the_app_has_set_up_whatever_the_last_one_changed(site):
    handles = [app.enqueue(kind) for kind in ("precision", "aprecision") * 2]
    site.burst("--concurrency", 1, app=APP)
    assert [handle.result(0) for handle in handles] == [40] * 4
