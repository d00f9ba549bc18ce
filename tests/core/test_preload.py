"""Runners are forked from one import of the app where that is safe, and share nothing else."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support import effects, tasks
from tests.support.site import is_alive
from tests.support.waiting import until

APP = "tests.core.preloaded:app"
THREAD = "import threading; (t := threading.Thread(target=threading.Event().wait, name='feed', daemon=True)).start()"


def in_two_runners(site, at_import, expression, *options):
    handles = [tasks.app.enqueue("evaluate", {"expression": expression}) for _ in range(2)]
    worker = site.worker(*options, app=APP, env={"TEST_IMPORT": at_import})
    effects.await_recorded("evaluating", 2)
    effects.open_gate()
    return worker, [handle.result(30) for handle in handles]


def pids(what):
    return {effect.pid for effect in effects.recorded(what)}


def test_runners_share_one_import_but_no_random_numbers_file_position_or_lifespan(site):
    (site.folder / "data").write_text("abcdef")
    at_import = """
import random, signal, socket
socket.setdefaulttimeout(0.01)
free, seeded = random.Random(), random.Random(1)
data = open("data", "rb", buffering=0)
data.read(1)
log = open("log", "a")
log.write("imported ")
signal.signal(signal.SIGUSR1, handler := lambda *_: 1 / 0)
"""
    expression = """[
        [random.random(), free.random()],
        [seeded.random(), data.read(2).decode(), log.flush(), signal.getsignal(signal.SIGUSR1) is handler],
    ]"""
    worker, [(drawn, same), (other_drawn, other_same)] = in_two_runners(site, at_import, expression)
    assert not set(drawn) & set(other_drawn)
    assert same == other_same == [0.13436424411240122, "bc", None, True]
    assert (site.folder / "log").read_text() == "imported "

    [forkserver] = [effect.pid for effect in effects.recorded("import")]
    assert pids("evaluating") < pids("lifespan") <= {child.pid for child in psutil.Process(forkserver).children()}
    os.kill(forkserver, signal.SIGUSR1)  # the app's handler would end it
    assert tasks.app.enqueue("plain").result(30) == 1
    assert pids("import") == {forkserver}
    assert worker.stop() == 0
    assert "ERROR" not in worker.log()


def test_each_runner_imports_an_app_that_starts_something_and_the_trial_leaves_nothing(site):
    at_import = f"""{THREAD}
import os, socket, subprocess, tempfile
from tests.support import effects
os.environ["TEST_IMPORTS"] = os.environ.get("TEST_IMPORTS", "") + "x"
folder, ends = tempfile.TemporaryDirectory(), socket.socketpair()
effects.record("made", folder=folder.name, child=subprocess.Popen(["sleep", "600"]).pid)
"""
    worker, results = in_two_runners(site, at_import, "[t.is_alive(), os.environ['TEST_IMPORTS']]")
    assert results == [[True, "x"]] * 2
    trial = effects.recorded("made")[0]
    assert psutil.Process(trial.pid).num_threads() == 1
    assert not os.path.exists(trial.folder)
    assert not is_alive(trial.child)
    assert worker.stop() == 0


def test_each_runner_imports_the_app_on_request(site):
    _, imported_in = in_two_runners(site, "import os; pid = os.getpid()", "pid", "--no-preload")
    assert set(imported_in) == pids("evaluating")


def test_an_import_that_hangs_ends_with_the_supervisor(site):
    worker = site.worker(app=APP, env={"TEST_IMPORT": "import ctypes; ctypes.PyDLL(None).sleep(600)"}, wait=False)
    effects.await_recorded("import")
    family = [process.pid for process in worker.family()]
    worker.signal(signal.SIGKILL)
    until(lambda: not any(map(is_alive, family)))


def test_doctor_says_why_runners_cannot_be_forked(site):
    report = json.loads(site.command("doctor", APP, "--json", env={"TEST_IMPORT": THREAD}).stdout)
    [finding] = [finding for finding in report["findings"] if finding["check"] == "preload"]
    assert finding["status"] == "warning"
    assert "starts a thread (feed)" in finding["message"]


HAZARDS = {
    "import logging; logging.FileHandler('log'); file = open('log')": None,
    "import os, socket; socket.socket().close(); copy = os.dup(2)": None,
    "import threading; t = threading.Thread(target=int); t.start(); t.join()": None,
    "import tempfile; tempfile.TemporaryDirectory().cleanup()": None,
    "import _thread, time; _thread.start_new_thread(time.sleep, (9,))": "starts a thread (in native code)",
    "import os, psycopg; conn = psycopg.connect(os.environ['SUREFOOT_DATABASE_URL'])": "opens a connection",
    "import sqlite3; conn = sqlite3.connect('cache.db')": "opens a connection to SQLite",
    "import os; ends = os.pipe()": "opens a pipe",
    "import tempfile; file = tempfile.TemporaryFile()": "opens a temporary file",
    "import tempfile; folder = tempfile.mkdtemp(dir='.')": "makes a temporary directory",
    "import multiprocessing; lock = multiprocessing.get_context('fork').Lock()": "makes shared memory",
    "import subprocess; child = subprocess.Popen(['sleep', '1'])": "starts a process",
    "import signal; signal.alarm(9)": "sets an alarm",
    "import select; select.select = lambda *_: None": "patches the standard library",
}
IN_A_FORK_EACH = """
import os, sys
import tests.support.tasks
from surefoot._worker.preload import Preload
for os.environ["TEST_IMPORT"] in sys.argv[2:]:
    if not os.fork():
        print(Preload(sys.argv[1]).hazard(), flush=True)
        os._exit(0)
    os.wait()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only there are runners forked from an import")
def test_what_makes_an_import_unfit_to_fork(site):
    command = [sys.executable, "-c", IN_A_FORK_EACH, APP, *HAZARDS]
    found = subprocess.check_output(command, cwd=site.folder, text=True).splitlines()
    assert [line[: len(str(start))] for line, start in zip(found, HAZARDS.values(), strict=True)] == [
        *map(str, HAZARDS.values())
    ]
