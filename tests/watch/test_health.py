"""/health/live and /health/ready."""

import contextlib
import os
import re
import signal
import socket
import sys

import psycopg
import pytest

import surefoot
from surefoot._cli.inputs import read_address
from surefoot._worker.health.server import Server
from surefoot.errors import ConfigurationError, InvalidInput
from tests.support import effects, tasks
from tests.support.proxy import Proxy
from tests.support.waiting import until
from tests.watch.scraping import Endpoints, Watched


def test_a_worker_is_live_throughout_and_ready_only_while_it_can_take_jobs(site):
    hold = site.folder / "hold-imports"
    hold.touch()
    watched = Watched(site, "--no-preload", app="tests.watch.gated:app", wait=False)
    assert watched.is_live()
    watched.becomes("starting")
    assert watched.metrics() == {"ready": 0}
    hold.unlink()
    watched.becomes("ok")

    hold.touch()
    tasks.plain.enqueue("kill|gate")
    watched.becomes("no_runner")
    assert watched.is_live()
    hold.unlink()
    watched.becomes("ok")

    effects.await_recorded("start", attempt=2)
    watched.worker.signal(signal.SIGTERM)
    watched.becomes("draining")
    assert watched.is_live()
    with socket.create_connection(("127.0.0.1", watched.port)):  # a silent client does not hold up the exit
        effects.open_gate()
        assert watched.worker.wait() == 0


def test_each_trouble_with_the_database_has_its_reason(private_site):
    site = private_site
    watched = Watched(site, "--lease", 1)

    def is_live_but(reason):
        watched.becomes(reason)
        assert watched.is_live()
        metrics = watched.metrics()
        assert metrics["ready"] == 0
        return metrics

    site.sql("update surefoot.migration set compatible_from = 1000")
    is_live_but("schema_mismatch")
    site.sql("update surefoot.migration set compatible_from = 1")
    watched.becomes("ok")

    with site.connect() as conn:
        conn.execute("lock table surefoot.worker in share mode")
        assert is_live_but("lease_expired")["heartbeat_age_seconds"] > 1
    watched.becomes("ok")

    def while_down():
        metrics = is_live_but("database_unreachable")
        assert metrics["database_up"] == 0
        assert "backlog_jobs default" not in metrics  # rather than a figure that is no longer true
        (site.postgres.data_dir / "standby.signal").touch()

    site.restart_database(while_down)
    is_live_but("database_read_only")
    site.sql("select pg_promote()")
    watched.becomes("ok")
    assert tasks.add.enqueue(1).result(30) == 2


def test_a_worker_waits_for_a_database_that_it_can_use(blank_site, server):
    site = blank_site
    watched = Watched(site, wait=False)
    watched.becomes("schema_mismatch")
    watched.worker.logs("run `surefoot migrate`")
    with psycopg.connect(server.postgres.url(), autocommit=True) as admin:
        admin.execute(f"alter database {site.database} set default_transaction_read_only = on")
        writable = f"{site.url}&options=-cdefault_transaction_read_only%3Doff"
        surefoot.App(writable).client.database.migrate()
        watched.becomes("database_read_only")
        admin.execute(f"alter database {site.database} reset default_transaction_read_only")
    watched.becomes("ok")


def test_a_worker_under_its_role_has_metrics_until_it_loses_its_access(site):
    role = f"{site.database}_worker"
    site.sql(f"create role {role} login; select surefoot.change_access('{role}', 'worker', true)")
    watched = Watched(site, url=site.url.replace("postgres@", f"{role}@"))
    watched.shows({"workers": 1, "backlog_jobs default": 0})
    site.sql(f"select surefoot.change_access('{role}', 'worker', false)")
    watched.becomes("database_refused")


def test_neither_a_silent_database_nor_bad_clients_stall_a_worker(site):
    with Proxy(site.postgres.port) as proxy, contextlib.ExitStack() as stack:
        watched = Watched(site, url=proxy.url(site.database))
        clients = [stack.enter_context(socket.create_connection(("127.0.0.1", watched.port), 30)) for _ in range(100)]
        for client in clients[-20:]:
            client.sendall(b"GET /metrics HTTP/1.1\r\nHost: unfinished")
        assert watched.is_live()
        assert clients[0].recv(1) == b""
        until(lambda: watched.worker.family()[0].num_threads() < 90, 6)  # sooner than silence ends the rest
        assert tasks.add.enqueue(1).result(30) == 2

        for request in b"\x16\x03\x01 <b>nonsense</b>\r\n\r\n", b"GET /" + b"x" * 100_000:
            with (
                socket.create_connection(("127.0.0.1", watched.port), 30) as client,
                contextlib.suppress(ConnectionError),
            ):
                client.sendall(request)
                assert b"nonsense" not in client.makefile("rb").read()
        assert watched.get("/health/live?verbose", "HEAD") == (200, "")
        assert watched.get("/health/live", "POST")[0] == 501
        assert watched.get("/") == (404, "not found: try /health/live, /health/ready, /metrics\n")
        assert "Traceback" not in watched.worker.log()

        proxy.blackhole()
        watched.becomes("database_unreachable")
        assert watched.is_live()
        assert watched.metrics()["database_up"] == 0
        proxy.heal()
        proxy.cut()
        watched.becomes("ok")
        watched.shows({"backlog_jobs default": 0})


def test_health_works_without_the_metrics_extra(site):
    (site.folder / "sitecustomize.py").write_text("import sys\nsys.modules['prometheus_client'] = None")
    watched = Watched(site, env={"PYTHONPATH": f"{os.environ['PYTHONPATH']}{os.pathsep}{site.folder}"})
    remedy = "install surefoot with its `metrics` extra"
    assert watched.get("/metrics") == (501, f"/metrics needs prometheus-client: {remedy}\n")
    assert remedy in watched.worker.log()


def test_a_supervisor_that_is_stuck_is_not_live(site):
    program = """
import signal, time, surefoot._cli, surefoot._worker.health.monitor as monitor
monitor._STALLED_AFTER = 0.5
signal.signal(signal.SIGUSR1, lambda *_: time.sleep(600))
surefoot._cli.main()
"""
    worker = site.worker("--health=127.0.0.1:0", program=[sys.executable, "-c", program])
    watched = Endpoints(int(re.search(r"127.0.0.1:(\d+)", worker.log())[1]))
    worker.signal(signal.SIGUSR1)
    until(lambda: watched.get("/health/live") == (503, "stalled\n"), 60)


def test_a_worker_without_health_or_tracing_imports_nothing_for_them(site):
    tasks.add.enqueue(1)
    imports = site.burst(env={"PYTHONPROFILEIMPORTTIME": "1"}).log()
    assert "surefoot._worker.supervisor" in imports
    for module in "worker.health", "surefoot._cli.doctor", "prometheus_client", "opentelemetry", "http.server":
        assert module not in imports


def test_addresses():
    assert read_address("--health", "localhost:9090") == ("localhost", 9090)
    assert read_address("--health", "[::]:9090") == ("::", 9090)
    assert read_address("--health", ":9090", default_host="0.0.0.0") == ("0.0.0.0", 9090)
    for wrong in (
        "9090",
        ":9090",
        "",
        "host:",
        "host:65536",
        "host:-1",
        "::1",
        "http://host:80",
        "a..b:80",
        "a" * 64 + ":80",
    ):
        with pytest.raises(InvalidInput, match="--health"):
            read_address("--health", wrong)
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ConfigurationError, match="already in use"):
        Server(*taken.getsockname(), {})
