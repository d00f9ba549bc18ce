"""Workers that really run as deploy/ has them run."""

import contextlib
import http.client
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import surefoot
from surefoot.dev.watchdog import Watchdog
from tests.deploy.tasks import scribble, store
from tests.support import effects
from tests.support.programs import conda_program
from tests.support.sealing import Keys, use
from tests.support.servers import free_port, missing
from tests.support.site import COMMAND, ROOT, is_alive
from tests.support.waiting import until

DEPLOY = ROOT / "deploy"


def image_is_healthy(port):
    check = json.loads(re.search(r'CMD (\["python".*)', (DEPLOY / "Dockerfile").read_text())[1])
    return subprocess.run([sys.executable, "-S", "-c", check[2].replace("9400", str(port))]).returncode == 0


def probe(port, name):
    """The status that this probe of the Deployment gets."""
    [container] = yaml.safe_load((DEPLOY / "kubernetes/worker.yaml").read_text())["spec"]["template"]["spec"][
        "containers"
    ]
    with contextlib.suppress(OSError), contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", container[name]["httpGet"]["path"])
        return connection.getresponse().status


TASKS = """
import surefoot
from tests.support import effects

app = surefoot.App()

@app.task("slow", guarantee="at_most_once", isolated=False)
def slow(ctx) -> None:
    effects.record("started")
    effects.pass_gate()
"""


def test_supervisord_restarts_a_worker_and_lets_it_drain(site, monkeypatch):
    port, folder, log = free_port(), site.folder, site.folder / "surefoot-worker.log"
    program = (DEPLOY / "supervisor/surefoot.conf").read_text()
    assert int(re.search(r"stopwaitsecs = (\d+)", program)[1]) >= int(re.search(r"--grace (\d+)", program)[1]) + 10
    for theirs, ours in {
        "/srv/app/.venv/bin": Path(sys.executable).parent,
        "/srv/app": folder,
        "/var/log/supervisor": folder,
        "user = surefoot": f"user = {os.getuid()}",
        "9400": port,
    }.items():
        program = program.replace(theirs, str(ours))
    config = folder / "supervisord.conf"
    config.write_text(f"[supervisord]\nlogfile = %(here)s/supervisord.log\npidfile = %(here)s/pid\n{program}")
    (folder / "tasks.py").write_text(TASKS)
    (folder / ".env").write_text(f"SUREFOOT_DATABASE_URL={site.url}\n")
    monkeypatch.delenv("SUREFOOT_DATABASE_URL")

    def workers():
        return list(map(int, re.findall(r"worker started pid=(\d+)", log.read_text()))) if log.exists() else []

    supervisord = Watchdog([sys.executable, "-m", "supervisor.supervisord", "--nodaemon", "-c", config])
    try:
        [first] = until(workers, 60)
        os.kill(first, signal.SIGKILL)
        [second] = until(lambda: workers()[1:], 60)
        until(lambda: probe(port, "readinessProbe") == 200)
        until(lambda: image_is_healthy(port))

        site.sql("select surefoot.enqueue('slow')")
        effects.await_recorded("started")
        os.kill(int((folder / "pid").read_text()), signal.SIGTERM)
        until(lambda: "worker draining" in log.read_text())
        assert probe(port, "readinessProbe") == 503
        assert probe(port, "livenessProbe") == probe(port, "startupProbe") == 200
        assert not image_is_healthy(port)
        effects.open_gate()
        until(lambda: not supervisord.running)
    finally:
        effects.open_gate()
        supervisord.stop(signal.SIGTERM)
    assert site.states() == {"succeeded": 1}
    assert not is_alive(second)
    assert "stopped: surefoot-worker (exit status 0)" in (folder / "supervisord.log").read_text()


@pytest.fixture(scope="module")
def read_only():
    """What starts a command with no capabilities, and with every file system mounted read-only."""
    if sys.platform != "linux":
        raise missing("mount namespaces are Linux only")
    bwrap = conda_program("bubblewrap 0.11.*", "bwrap")
    command = [bwrap, "--ro-bind", "/", "/", "--dev", "/dev", "--remount-ro", "/dev", "--cap-drop", "ALL"]
    trial = subprocess.run([*command, "true"], capture_output=True, text=True)
    if trial.returncode:
        raise missing(f"this machine gives no mount namespace: {trial.stderr.strip()}")
    return [*command, "--die-with-parent"]


def test_a_worker_needs_to_write_only_to_its_scratch_directory_and_its_store(blank_site, read_only, monkeypatch):
    site, scratch, files = blank_site, blank_site.folder / "scratch", blank_site.folder / "files"
    use(monkeypatch, Keys().worker)
    monkeypatch.setenv("SUREFOOT_FILES", str(files))
    # Without capabilities, even root cannot reach the server's socket.
    monkeypatch.setenv("SUREFOOT_DATABASE_URL", f"postgresql://postgres@127.0.0.1:{site.postgres.port}/{site.database}")

    def run(*arguments, writable=()):
        for folder in writable:
            folder.mkdir(exist_ok=True)
        mounts = [word for folder in writable for word in ("--bind", folder, folder)]
        command, environment = [*read_only, *mounts, *COMMAND, *arguments], os.environ | {"TMPDIR": str(scratch)}
        return subprocess.run(command, cwd=site.folder, env=environment, capture_output=True, text=True, timeout=100)

    done = run("migrate", "tests.deploy.tasks:app")
    assert done.returncode == 0, done.stderr
    elsewhere = ["/", "/tmp", "/var/tmp", "/dev/shm", str(site.folder)]
    refusals, stored = scribble.enqueue([*elsewhere, str(scratch)]), store.enqueue("quiet")
    done = run("worker", "tests.deploy.tasks:app", "--burst", writable=[scratch, files])
    assert (done.returncode, site.states()) == (0, {"succeeded": 2}), done.stderr
    assert refusals.result(30) == ["EROFS"] * len(elsewhere)
    with surefoot.Files(files).open(stored.result(30)) as file:
        assert file.read() == b"QUIET"
