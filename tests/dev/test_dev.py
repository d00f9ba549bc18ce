import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import httpx
import pytest

import surefoot
from surefoot.dev.changes import watch_code
from tests.support.waiting import reaches, until

APP = """
import logging, os, pathlib, time
import surefoot

app = surefoot.App({url})

@app.task("greet")
def greet(ctx, name: str) -> str:
    logging.info("greeting %s", name)
    return "{greeting} " + name

@app.task("store")
def store(ctx) -> str:
    return os.environ["SUREFOOT_FILES"]

@app.task("linger")
def linger(ctx) -> int:
    if ctx.attempt == 1:
        pathlib.Path("lingering").touch()
        time.sleep(600)
    return ctx.attempt
"""


def write_app(folder, greeting="hello", url=None):
    """Every version has the same time, as if saved within one second, which Python's cache cannot tell apart."""
    draft = folder / "tasks.draft"
    draft.write_text(APP.format(greeting=greeting, url=repr(url)))
    os.utime(draft, (1e9, 1e9))
    draft.replace(folder / "tasks.py")


def exports(dev):
    return dict(shlex.split(line)[0].split("=", 1) for line in re.findall(r"export (.*)", dev.output))


def client(dev):
    return closing(surefoot.App(exports(dev)["SUREFOOT_DATABASE_URL"]))


def website(dev):
    url, token = re.search(r"Web: +(\S+)/sign-in#(\w+)", dev.output).groups()
    return httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=60)


def greet(app):
    return app.enqueue("greet", {"name": "world"}).result(30)


def test_serves_an_app_from_nothing_and_keeps_its_data(project, launch):
    write_app(project)
    dev = launch("dev", "tasks:app").says("worker started")
    with client(dev) as app:
        job = app.enqueue("greet", {"name": "world"})
        assert job.result(30) == "hello world"
        with website(dev) as web:
            assert web.get(f"/v1/jobs/{job.id}").json()["logs"][0]["lines"][0].endswith("root: greeting world")
        assert app.enqueue("store").result(30) == exports(dev)["SUREFOOT_FILES"] == str(project / ".surefoot/files")
    dev.says("hello world")
    assert Path(re.search("its data in (.*)", dev.output)[1], "PG_VERSION").exists()
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    assert ".surefoot" not in subprocess.check_output(["git", "status", "--porcelain"], cwd=project, text=True)
    assert dev.end(signal.SIGINT) == 0
    assert "Traceback" not in dev.output

    (project / ".env").write_text("".join(f"{name}={shlex.quote(value)}\n" for name, value in exports(dev).items()))
    launch("dev", "tasks:app").says("worker started")
    with client(dev) as app:
        assert app.get(job.id).result(0) == "hello world"
        assert greet(app) == "hello world"


def test_serves_the_api_and_the_dashboard_even_if_their_port_is_busy(site, project, launch):
    write_app(project)
    busy = socket.socket()
    with suppress(OSError):  # then it is busy already
        busy.bind(("127.0.0.1", 8750))
        busy.listen()
    with busy:
        dev = launch("dev", "tasks:app", SUREFOOT_DATABASE_URL=site.url).says("server started")
    dev.says("worker started")
    with website(dev) as web:
        job = {"kind": "greet", "payload": {"name": 7}}
        assert web.post("/v1/jobs", json=job).status_code == 422
        (project / "tasks.py").write_text("def broken(:")
        dev.says("Waiting for the code")
        assert "Overview" in web.get("/").text

        (project / "tasks.py").write_text(APP.format(greeting="hi", url=None).replace("name: str", "name: int | str"))
        dev.says("server started", 2).says("worker started", 2)
        assert web.post("/v1/jobs", json=job).status_code == 202
    assert dev.end(signal.SIGINT) == 0
    assert site.sql("select id from surefoot.api_token") == []


def test_works_without_the_web_extra(site, project, launch):
    write_app(project)
    (project / "sitecustomize.py").write_text("import sys; sys.modules['fastapi'] = None")
    dev = launch("dev", "tasks:app", PYTHONPATH=str(project), SUREFOOT_DATABASE_URL=site.url).says("worker started")
    assert "install surefoot with its `web` extra" in dev.output
    with closing(surefoot.App(site.url)) as app:
        assert greet(app) == "hello world"


def test_follows_the_code_through_mistakes(project, launch):
    (project / "tasks.py").write_text("import not_installed")
    dev = launch("dev", "tasks:app", PYTHONDONTWRITEBYTECODE="").says("Waiting for the code")
    write_app(project)
    dev.says("worker started")
    with client(dev) as app:
        lingering = app.enqueue("linger")
        until((project / "lingering").exists)
        write_app(project, "howdy")
        dev.says("worker started", 2)
        assert greet(app) == "howdy world"
        assert lingering.result(30) == 2

        (project / "tasks.py").write_text("def broken(:")
        dev.says("Waiting for the code", 2)
        waiting = app.enqueue("greet", {"name": "again"})
        write_app(project, "salut")
        assert waiting.result(30) == "salut again"
    assert dev.output.count("SyntaxError") == dev.output.count("export SUREFOOT_DATABASE_URL") == 1
    assert "Traceback" not in dev.output


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 0), (signal.SIGKILL, -9)])
def test_leaves_no_process_behind(project, launch, number, code):
    write_app(project)
    dev = launch("dev", "tasks:app").says("worker started")
    with client(dev) as app:
        reaches(app.enqueue("linger"), "running")
    assert dev.end(number) == code


def test_leaves_no_process_behind_in_an_import_that_hangs(project, launch):
    (project / "tasks.py").write_text("import time; print('importing', flush=True); time.sleep(600)")
    launch("dev", "tasks:app").says("importing").end(signal.SIGKILL)


@pytest.mark.parametrize("source", ["environment", ".env", "App"])
def test_uses_the_database_that_is_set(blank_site, project, launch, source):
    url = blank_site.url.replace("postgres@", "postgres:hunter2@")
    write_app(project, url=url if source == "App" else None)
    (project / ".env").write_text(f"DATABASE_URL='{url}'" if source == ".env" else "")
    env = {"SUREFOOT_DATABASE_URL": url} if source == "environment" else {}
    dev = launch("dev", "tasks:app", SUREFOOT_FILES="elsewhere", **env).says("worker started")
    with closing(surefoot.App(url)) as app:
        assert greet(app) == "hello world"
        assert app.enqueue("store").result(30) == "elsewhere"
    assert blank_site.database in dev.output
    assert "hunter2" not in dev.output
    assert not (project / ".surefoot").exists()


def test_watches_an_app_that_lives_elsewhere_and_only_code(site, project, launch, tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    write_app(source)
    dev = launch("dev", "tasks:app", PYTHONPATH=str(source), SUREFOOT_DATABASE_URL=site.url).says("worker started")
    (project / "notes.txt").touch()
    (project / ".surefoot/files/upload.py").touch()
    write_app(source, "howdy")
    dev.says("worker started", 2)
    assert re.findall("(.*) changed: reloading", dev.output) == ["../source/tasks.py"]


@pytest.mark.parametrize(
    ("path", "env", "message"),
    [
        ("taks:app", {}, "there is no module 'taks'"),
        ("tasks:ap", {}, "did you mean tasks:app?"),
        ("tasks.py", {}, "write module:attribute"),
        ("tasks:app", {"DATABASE_URL": "nonsense"}, "DATABASE_URL is not a PostgreSQL URL"),
    ],
)
def test_a_wrong_start_fails_with_one_message(project, launch, path, env, message):
    write_app(project)
    dev = launch("dev", path, **env)
    assert dev.process.wait(60) == 1
    [line] = dev.output.splitlines()
    assert message in line
    assert not (project / ".surefoot").exists()


def test_names_the_extra_when_watchfiles_is_missing(project, launch):
    (project / "sitecustomize.py").write_text("import sys; sys.modules['watchfiles'] = None")
    dev = launch("dev", "tasks:app", PYTHONPATH=str(project))
    assert dev.process.wait(60) == 1
    assert dev.output == "error: `surefoot dev` needs watchfiles; install surefoot with its `dev` extra\n"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_text_does_not_end_the_watch(project):
    with closing(watch_code([project])) as ticks:
        next(ticks)
        (project / os.fsdecode(b"odd\xff")).touch()
        code = project / "tasks.py"  # saved again and again, since nothing tells when the next watch has begun
        assert until(lambda: code.touch() or next(ticks)) == [code]
