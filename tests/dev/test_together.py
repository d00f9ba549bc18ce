"""`run_together`, and the script in the manual that uses it."""

import re
import signal
import subprocess
import sys

import psutil
import pytest

import surefoot
from surefoot.dev import Postgres
from tests.support.site import ROOT, is_alive
from tests.support.waiting import until

TASKS = """
import os, surefoot
app = surefoot.App()

@app.task("sender")
def sender(ctx):
    return os.environ.get("SENDER")
"""

PAIR = """
from surefoot.dev import Command, run_together
waits = ["sh", "-c", 'trap "echo $0 stopped; exit" TERM INT; echo $0; while sleep 0.05; do :; done']
run_together([*waits, "first"], Command([*waits, "second"], env={"KEY": "marzipan"}))
"""


def test_the_script_in_the_manual(tmp_path):
    page = (ROOT / "docs/development.md").read_text()
    (tmp_path / "start.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    (tmp_path / "tasks.py").write_text(TASKS)
    postgres = Postgres(tmp_path / ".surefoot/postgres")
    app = surefoot.App(postgres.url())
    script = subprocess.Popen([sys.executable, "start.py"], cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    try:
        assert any("worker started" in line for line in script.stderr)
        senders = [app.enqueue("sender", queue=queue).result(timeout=60) for queue in ("default", "mail")]
        assert senders == [None, "shop@example.com"]
    finally:
        app.close()
        script.terminate()
        script.communicate()
        postgres.remove()
    assert script.returncode == 0


@pytest.fixture
def pair():
    command = [sys.executable, "-c", PAIR]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as script:
        assert {script.stdout.readline() for _ in range(2)} == {"first\n", "second\n"}
        script.keepers = psutil.Process(script.pid).children()
        script.shells = {shell.cmdline()[-1]: shell for watchdog in script.keepers for shell in watchdog.children()}
        yield script
        script.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_last_first(pair, number):
    pair.send_signal(number)
    assert pair.communicate() == ("second stopped\nfirst stopped\n", "")
    assert pair.returncode == 0


def test_one_that_ends_stops_the_rest(pair):
    pair.shells["first"].kill()
    output, errors = pair.communicate()
    assert output == "second stopped\n"
    assert errors.endswith("first` has stopped: its output says why\n")


def test_one_with_restart_comes_back_and_the_other_goes_on():
    command = [sys.executable, "-c", PAIR.replace("env=", "restart=True, env=")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as script:
        try:
            assert {script.stdout.readline() for _ in range(2)} == {"first\n", "second\n"}
            shells = [shell for watchdog in psutil.Process(script.pid).children() for shell in watchdog.children()]
            next(shell for shell in shells if shell.cmdline()[-1] == "second").kill()
            assert script.stdout.readline() == "second\n"
        finally:
            script.terminate()
        assert script.communicate()[0] == "second stopped\nfirst stopped\n"


def test_none_outlives_a_killed_script(pair):
    pair.kill()
    until(lambda: not any(is_alive(shell.pid) for shell in pair.shells.values()))


def test_variables_are_on_no_command_line(pair):
    assert pair.shells["second"].environ()["KEY"] == "marzipan"
    assert "marzipan" not in str([watchdog.cmdline() for watchdog in pair.keepers])
