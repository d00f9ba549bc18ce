"""Passwords that change while an app runs, on a server that checks them."""

import asyncio
import json
import os
import secrets
import sys
import threading
import urllib.request

import pytest
from psycopg.conninfo import make_conninfo

import surefoot
from surefoot._db import conninfo
from tests.connecting.rotating import make_app, secret
from tests.contrib.djangos import SETTINGS, django_on
from tests.support.servers import free_port
from tests.support.site import Server, Site, Worker
from tests.support.waiting import until

APP = "tests.connecting.rotating:app"
ROLES = {"password": "shop", "task_password": "shop_tasks"}


@pytest.fixture(scope="module")
def server():
    with Server.running() as server:
        rules = server.postgres.data_dir / "pg_hba.conf"
        rules.write_text("local all postgres trust\nlocal all all scram-sha-256\n")
        server._admin("select pg_reload_conf()")
        server._admin("create role shop login superuser; create role shop_tasks login")
        yield server


@pytest.fixture
def url(site, monkeypatch):
    """With no password."""
    rotate(site)
    monkeypatch.setenv("SUREFOOT_DATABASE_URL", make_conninfo(site.url, user="shop"))
    return os.environ["SUREFOOT_DATABASE_URL"]


def rotate(site: Site):
    """Change the passwords, and end every session that began with the old ones."""
    for name, role in ROLES.items():
        password = secrets.token_hex(8) + " \\@"
        site.sql(f"alter role {role} password '{password}'")
        (site.folder / "new").write_text(password)
        (site.folder / "new").rename(site.folder / name)
    site.sql("select pg_terminate_backend(pid, 30000) from pg_stat_activity where usename like 'shop%'")


def test_a_producer_asks_at_each_connect(site, url):
    async def ask():
        return secret("password")

    for app in make_app(), surefoot.App(password=ask):
        for _ in range(2):
            app.enqueue("work").info()
            asyncio.run(app.aenqueue("work"))
            rotate(site)
    assert site.states() == {"queued": 8}


def test_a_callable_that_fails_is_named_and_its_message_is_not(url, monkeypatch):
    def refuse():
        raise KeyError("hunter2")

    with pytest.raises(surefoot.DatabaseUnavailable, match="password callable raised KeyError: check"):
        surefoot.App(password=refuse).enqueue("work")
    with pytest.raises(surefoot.ConfigurationError, match="must be a str, not bytes"):
        surefoot.App(password=lambda: b"hunter2").enqueue("work")
    with pytest.raises(surefoot.InvalidInput, match="password must be a str or a function"):
        surefoot.App(password=b"hunter2")

    monkeypatch.setattr(conninfo, "_PATIENCE", 0.05)
    hang = threading.Event()
    with pytest.raises(surefoot.DatabaseUnavailable, match="gave no answer"):
        asyncio.run(surefoot.App(password=hang.wait).aenqueue("work"))
    hang.set()


def test_a_worker_follows_the_password_even_while_a_task_has_frozen_its_runner(site, url):
    env = {"TEST_TASK_URL": make_conninfo(site.url, user="shop_tasks")}
    site.sql("grant shop to shop_tasks; grant postgres to shop")
    assert site.command("migrate", APP).returncode == 0
    findings = json.loads(site.command("doctor", APP, "--json", env=env).stdout)["findings"]
    assert "task_url's role shop_tasks can complete its runs" in [finding["message"] for finding in findings]

    port = free_port()
    worker, app = site.worker("--health", f"127.0.0.1:{port}", app=APP, env=env), make_app()
    for _ in range(2):
        rotate(site)
        assert app.enqueue("who").result(60) == "shop_tasks"

    hog = app.enqueue("hog")
    until((site.folder / "hogging").exists)
    [agent] = [process for process in worker.family() if "surefoot._worker.passwords" in process.cmdline()]
    for _ in range(2):
        rotate(site)
        site.await_renewals()
        until(
            lambda: site.sql("select 1 from pg_stat_activity where usename = 'shop' and query like '%surefoot.renew%'")
        )
        until(lambda: is_ready(port))
        if agent.is_running():
            agent.kill()  # it is replaced
    assert hog.info().state == "running"
    assert secret("password") not in worker.log()
    assert "Warning" not in worker.log()


def is_ready(port):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/health/ready"):
            return True
    except OSError:
        return False


def test_a_worker_in_the_process_and_the_web_application_follow_the_password(site, url):
    from surefoot.web.service import Service

    app = make_app()

    @app.task("add")
    async def add(ctx, a: int) -> int:
        return a + 1

    async def main():
        service = Service(app, None, 0)
        async with app.worker():
            for number in range(2):
                rotate(site)
                assert await service.access_for("unknown") is None
                assert await (await add.aenqueue(number)).aresult(60) == number + 1

    asyncio.run(main())


def test_djangos_settings_are_read_at_each_connect(site, url):
    with django_on(make_conninfo(url, password=secret("password"))):
        from django.db import connections

        from surefoot.contrib.django import app

        for _ in range(2):
            asyncio.run(app.aenqueue("work"))
            rotate(site)
            connections.settings["default"]["PASSWORD"] = secret("password")
        assert not app.client.has_own_password()  # so its workers need no further process


def test_a_django_worker_asks_the_backend(site, url):
    database = json.dumps({"ENGINE": "tests.connecting.backend"})
    env = os.environ | {"DJANGO_SETTINGS_MODULE": SETTINGS, "TEST_DJANGO_URL": url, "TEST_DJANGO_DATABASE": database}
    site._workers.append(Worker([sys.executable, "-m", "django", "surefoot_worker"], site.folder, env, "django"))
    site._workers[0].started()
    rotate(site)
    site.await_renewals()
