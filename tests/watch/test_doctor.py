"""`surefoot doctor`. Each finding is really caused."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import tempfile
import textwrap

import psycopg
import pytest

import surefoot
from surefoot._cli.doctor import connection, examine, host
from surefoot.dev.postgres import Postgres
from tests.support import tasks
from tests.support.sealing import NO_KEYS, Keys, use
from tests.support.servers import free_port, pgbouncer
from tests.support.waiting import until

CHECKS = [
    "connection",
    "pooler",
    "settings",
    "snapshots",
    "schema",
    "restores",
    "roles",
    "kinds",
    "keys",
    "storage",
    "sandbox",
]


def told(findings):
    return "\n".join(
        f"{status}: {message}" + (f" -> {remedy}" if remedy else "") for status, message, remedy in findings
    )


def check(name, app=None, oldest_snapshot=60):
    """What one check finds. The slow ones come last, and are never reached."""
    with contextlib.closing(examine(app or surefoot.App(), oldest_snapshot=oldest_snapshot)) as report:
        groups = itertools.groupby(report, lambda pair: pair[0])
        return next(told(finding for _, finding in group) for found, group in groups if found == name)


@pytest.fixture
def role(site):
    """Makes a role with these levels, and gives its name and URL."""
    made = []

    def role(*levels, options=""):
        made.append(name := f"{site.database}_role{len(made)}")
        site.sql(f"create role {name} login {options}")
        for level in levels:
            site.sql("select surefoot.change_access(%s, %s::surefoot.access_level, true)", name, level)
        return name, site.url.replace("postgres@", f"{name}:hunter2@")

    yield role
    for name in made:
        site.sql(f"reassign owned by {name} to postgres; drop owned by {name}; drop role {name}")


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    use(monkeypatch, NO_KEYS)


def test_a_sound_deployment_passes_every_check(site, role, monkeypatch):
    site.worker()
    monkeypatch.setenv("SUREFOOT_DATABASE_URL", role("worker")[1])
    (site.folder / "files").mkdir(0o700)
    env = Keys().worker | {"SUREFOOT_FILES": "files"}
    done = site.command("doctor", "tests.support.tasks:app", "--json", env=env)
    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"]) == (0, True)
    assert [finding["check"] for finding in report["findings"]] == [*CHECKS, "preload"]
    [unsafe] = [finding for finding in report["findings"] if finding["status"] != "ok"]  # as every test server is
    assert (unsafe["status"], unsafe["remedy"]) == ("warning", "set fsync = on")
    assert not [path for path in (site.folder / "files").rglob("*") if path.is_file()]

    strict = site.command("doctor", "--strict", env=env)
    assert strict.returncode == 1
    assert "remedy: set fsync = on\n" in strict.stdout
    assert strict.stdout.endswith("0 failures, 1 warning.\n")
    assert "hunter2" not in done.stdout + done.stderr + strict.stdout + strict.stderr


def test_without_a_database_the_rest_is_still_checked(site):
    url = f"postgresql://app:hunter2@127.0.0.1:{free_port()}/app"
    done = site.command("doctor", env={"SUREFOOT_DATABASE_URL": url, "SUREFOOT_FILES": "s3://key:hunter2@bucket"})
    assert done.returncode == 1
    statuses = dict(line.split()[1::-1] for line in done.stdout.splitlines()[:-2] if line[0] != " ")
    assert statuses == dict.fromkeys(CHECKS, "skipped") | {"connection": "failed", "storage": "failed", "sandbox": "ok"}
    assert "remedy: check that it is running" in done.stdout
    assert "hunter2" not in done.stdout + done.stderr
    malformed = check("connection", surefoot.App("postgresql://app:hunter2@x@127.0.0.1/app"))
    assert "failed: the URL given to App() is not a PostgreSQL URL" in malformed
    assert "hunter2" not in malformed


def test_connections_that_are_read_only_or_in_the_clear(site):
    read_only = surefoot.App(f"{site.url}&options=-cdefault_transaction_read_only%3Don")
    assert "failed: this connection is read-only -> turn off default_transaction" in check("connection", read_only)
    named = surefoot.App(
        f"host=db.invalid hostaddr=127.0.0.1 port={site.postgres.port} user=postgres gssencmode=disable"
    )
    assert "warning: the connection to db.invalid does not use TLS -> add sslmode" in check("connection", named)


def test_a_server_that_is_badly_set_up():
    off = ["fsync", "full_page_writes", "synchronous_commit", "autovacuum", "track_counts"]
    settings = dict.fromkeys(off, "off") | {"max_connections": "10", "max_prepared_transactions": "1"}
    with Postgres.temporary(settings=settings | {"log_statement": "all"}) as postgres, contextlib.ExitStack() as stack:
        app = surefoot.App(postgres.url())
        found = check("settings", app)
        assert all(f"warning: {name} is off" in found and f"set {name} = on" in found for name in off)
        assert "hold payloads and results -> set log_parameter_max_length = 0" in found

        conn = stack.enter_context(psycopg.connect(postgres.url(), autocommit=True))
        await_alone(conn)
        with contextlib.ExitStack() as crowd:
            for _ in range(7):
                crowd.enter_context(psycopg.connect(postgres.url()))
            assert "of 10 connections are in use" in check("connection", app)
        await_alone(conn)

        conn.execute("begin; create table t (); prepare transaction 'forgotten'")
        assert "run `commit prepared 'forgotten'` or" in check("snapshots", app, oldest_snapshot=0)
        conn.execute("rollback prepared 'forgotten'")

        # Another role sees a session's xmin, but not its times. A standby's feedback leaves an xmin in its slot.
        conn.execute("create role outsider login; set log_statement = none")
        holder = stack.enter_context(psycopg.connect(postgres.url()))
        [(xmin,)] = holder.execute("select pg_current_xact_id()::text::bigint")
        feed_back(postgres, conn, "abandoned", xmin)
        outsider = surefoot.App(postgres.url().replace("postgres@", "outsider@"))
        assert check("snapshots", outsider).startswith("ok")
        conn.execute("do $$ begin for n in 1..100000 loop perform pg_current_xact_id(); commit; end loop; end $$")
        found = check("snapshots", outsider)
        assert f"warning: session {holder.info.backend_pid} holds a snapshot that is 100," in found
        assert "select pg_drop_replication_slot('abandoned')" in found
        stack.close()

        postgres.stop()
        (postgres.data_dir / "standby.signal").touch()
        postgres.start()
        assert "failed: this server is a read-only standby" in check("connection", app)


def await_alone(conn):
    """A session that was closed still counts until its process has ended."""
    until(lambda: conn.execute("select from pg_stat_activity where backend_type = 'client backend'").rowcount == 1)


def feed_back(postgres, conn, slot, xmin):
    """Act as a standby with hot_standby_feedback that then goes away."""
    [(position,)] = conn.execute("select lsn::text from pg_create_physical_replication_slot(%s, true)", [slot])
    standby = psycopg.pq.PGconn.connect(f"{postgres.url()}&replication=true".encode())
    standby.exec_(f"START_REPLICATION SLOT {slot} {position}".encode())
    standby.put_copy_data(b"h" + bytes(8) + xmin.to_bytes(4) + bytes(12))
    standby.flush()
    until(lambda: conn.execute("select xmin from pg_replication_slots").fetchone()[0])
    standby.finish()


def test_a_server_that_logs_only_some_statements(site, monkeypatch):
    assert "log_parameter_max_length" not in check("settings", surefoot.App())
    for setting in "log_min_duration_statement=1h", "log_min_duration_sample=1h", "log_transaction_sample_rate=0.001":
        monkeypatch.setenv("PGOPTIONS", f"-c {setting}")
        assert "set log_parameter_max_length = 0" in check("settings", surefoot.App())


def test_an_old_snapshot_and_a_table_without_autovacuum(site):
    with site.connect() as conn:
        conn.execute("set transaction isolation level repeatable read; select 1")
        assert check("snapshots").startswith("ok")
        assert f"`select pg_terminate_backend({conn.info.backend_pid})`" in check("snapshots", oldest_snapshot=0)
    site.sql("alter table surefoot.ready set (autovacuum_enabled = off)")
    assert "warning: autovacuum is off for ready" in check("settings")


def test_a_schema_that_is_missing_newer_or_locked(blank_site, monkeypatch):
    assert check("schema") == "failed: this database has no surefoot schema -> run `surefoot migrate`"
    assert check("kinds") == "skipped: needs the schema"
    surefoot.App().client.database.migrate()
    assert check("schema").startswith("ok")
    blank_site.sql("update surefoot.migration set compatible_from = 1000")
    assert check("schema").endswith("-> upgrade surefoot")
    monkeypatch.setattr(connection, "_PATIENCE", 4)
    with blank_site.connect() as conn:
        conn.execute("lock table surefoot.migration")
        assert "failed: the database gave no answer within 4 s -> look for a held lock" in check("schema")


def test_poolers(site, monkeypatch):
    with pgbouncer(site.postgres, pool_size=3, prepared_statements=False) as bouncer:
        pooled = bouncer.url(site.database)
        monkeypatch.delenv("SUREFOOT_DATABASE_URL")
        monkeypatch.setenv("DATABASE_URL", pooled)
        assert "warning: the URL leads to a pooler" in check("pooler")
        assert check("kinds").startswith("ok")
        for direct, expected in [
            (site.url, "ok: listening, leases and migrations use the direct URL"),
            (f"{pooled}?sslmode=disable", "warning: DATABASE_URL_UNPOOLED leads to a pooler"),
            (site.postgres.url(), "failed: DATABASE_URL_UNPOOLED leads to another database"),
            (site.postgres.url("missing"), "failed: DATABASE_URL_UNPOOLED: cannot use the database"),
        ]:
            monkeypatch.setenv("DATABASE_URL_UNPOOLED", direct)
            assert check("pooler").startswith(expected)

    with pgbouncer(site.postgres, pool_size=3, prepared_statements=False, pool_mode="statement") as bouncer:
        found = check("pooler", surefoot.App(bouncer.url(site.database)))
        assert found == "failed: the pooler refuses transactions -> set its pool_mode to transaction"


def test_each_restricted_role_can_run_the_checks(site, role):
    for level in "producer", "worker", "task", "admin":
        name, url = role(level)
        report = list(itertools.takewhile(lambda p: p[0] != "storage", examine(surefoot.App(url), oldest_snapshot=60)))
        statuses = {found: finding.status for found, finding in report if found != "settings"}
        unseen = {"keys": "skipped", "kinds": "skipped" if level == "task" else "ok"}
        assert statuses == dict.fromkeys(statuses, "ok") | unseen
        assert dict(report)["roles"].message == f"{name} has access as {level}"
    name, url = role()
    found = check("schema", surefoot.App(url))
    assert found.startswith(f"failed: the role {name} may not use surefoot")
    assert "surefoot grant" in found


def test_roles_with_too_much_or_too_little(site, role):
    assert "warning: postgres has the owner's rights" in check("roles")
    name, url = role("task")
    site.sql(f"grant select on surefoot.job to {name}")
    assert f"warning: {name} can reach surefoot's tables directly" in check("roles")

    for task_url, expected in [
        (url, f"ok: task_url's role {name} can complete its runs"),
        (role("producer")[1], "cannot complete a run -> as the schema's owner, run `surefoot grant"),
        (role()[1], "cannot complete a run"),
        (role("task", options="bypassrls")[1], "bypasses row-level security"),
        (site.postgres.url(), "failed: task_url leads to another database"),
        ("nonsense", "failed: task_url: task_url is not a PostgreSQL URL"),
    ]:
        assert expected in check("roles", surefoot.App(task_url=task_url))

    assert "pg_signal_backend" not in check("roles")
    owner, _ = role()
    site.sql(f"alter schema surefoot owner to {owner}")
    assert f"run `grant pg_signal_backend to {owner}`" in check("roles")
    site.sql(f"grant pg_signal_backend to {owner}")
    assert "pg_signal_backend" not in check("roles")


def test_kinds_that_no_worker_serves_or_can_open(site):
    (site.folder / "private.py").write_text(
        "from tests.support.tasks import app\n@app.task('diary', encrypted=True, queue='mail')\ndef diary(ctx): pass"
    )
    assert "warning: the app has not published add, alert," in check("kinds", tasks.app)
    site.worker("--queue", "mail", app="private:app")
    found = check("kinds", tasks.app)
    assert "warning: no worker serves add, alert," in found
    assert "failed: no worker can open the jobs of diary, in queue mail" in found
    assert "published" not in found
    assert "jobs are due" not in found
    assert "failed: no key is set, and these kinds are encrypted: diary" in check("keys")

    tasks.app.enqueue_many([tasks.add.job(1), tasks.urgent.using(queue="odd").job(), tasks.app.job("tpyo")])
    found = check("kinds")
    assert "failed: jobs are due of kinds that no app has published: tpyo ->" in found
    assert "failed: jobs are due that no worker serves: add, urgent, in queues default, odd ->" in found


def test_keys(site, role, monkeypatch):
    keys, others = Keys(), Keys()
    urls = {level: role(level)[1] for level in ("producer", "worker")}
    for level, environment, expected in [
        ("worker", NO_KEYS, "failed: no key is set, and these kinds are encrypted: diary"),
        ("worker", keys.worker, "ok: this environment can seal and open"),
        ("worker", keys.producer, "failed: what is sealed here cannot be opened here"),
        (
            "worker",
            keys.worker | {"SUREFOOT_PUBLIC_KEY": others.public},
            "failed: what is sealed here cannot be opened",
        ),
        ("worker", {"SUREFOOT_PRIVATE_KEY": keys.private[:-3]}, "failed: "),
        ("producer", keys.producer, "ok: this environment can seal but not open"),
        ("producer", keys.worker, "warning: a producer holds the private key"),
    ]:
        use(monkeypatch, environment)
        app = surefoot.App(urls[level])
        app.task("diary", encrypted=True)(lambda ctx: None)
        found = check("keys", app)
        assert found.startswith(expected)
        assert keys.private[-20:-3] not in found


def test_storage(tmp_path, monkeypatch):
    def storage(path):
        return told(host.check_storage(surefoot.Files(path)))

    store = tmp_path / "files"
    assert storage("").startswith("skipped")
    assert storage(store).startswith(f"warning: {store} does not exist")
    assert not store.exists()
    store.touch()
    assert storage(store).startswith("failed: cannot write")
    store.unlink()
    store.mkdir()
    store.chmod(0o777)
    assert storage(store).startswith("warning: every user of this machine can write")
    store.chmod(0o700)
    assert storage(store).startswith("ok")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    assert "failed: a worker needs a temporary directory" in storage("")


@pytest.mark.skipif(sys.platform != "linux", reason="the guards exist only on Linux")
def test_the_sandbox(tmp_path):
    (tmp_path / "parsing.py").write_text(
        "import os, surefoot\nTOKEN = os.environ['TOKEN']\n@surefoot.sandboxed\ndef parse() -> None: pass"
    )
    script = """
        import errno, os, pyseccomp, surefoot
        from surefoot._cli.doctor.host import check_sandbox
        from surefoot.sandbox import function

        def look():
            print(*next(check_sandbox(surefoot.App())), sep=" | ")

        container = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
        container.add_rule(pyseccomp.ERRNO(errno.ENOSYS), "landlock_create_ruleset")
        container.load()
        look()
        import parsing
        look()
        os.environ["SUREFOOT_SANDBOX_ALLOW_MISSING"] = "landlock"
        look()
        del function.declared["parsing", "parse"]
        look()
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    output = subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"TOKEN": "x"}, text=True)
    unneeded, needed, unimportable, accepted = output.splitlines()
    assert unneeded.startswith("warning | the sandbox's landlock guard is unavailable")
    assert ") | It needs Linux 5.13" in unneeded
    assert needed == unneeded.replace("warning", "failed")
    assert unimportable.startswith("failed |")
    assert "parsing" in unimportable
    assert accepted.startswith("warning | sandboxed functions may run without landlock")
