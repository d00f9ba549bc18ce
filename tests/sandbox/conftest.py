import os
import subprocess
import sys
import textwrap
import time
from contextlib import suppress

import psutil
import pytest

from surefoot.sandbox import server


@pytest.fixture(autouse=True, scope="module")
def _servers():
    """Let the tests run where a guard cannot exist, and leave no server behind."""
    with pytest.MonkeyPatch.context() as patch:
        if sys.platform != "linux":
            patch.setenv("SUREFOOT_SANDBOX_ALLOW_MISSING", "landlock,seccomp")
        yield
        server.stop_all()


class Project:
    """A user's folder, whose scripts run in a process of their own."""

    def __init__(self, base):
        self.folder = base / "project"
        self.temporary = base / "temporary"
        self.temporary.mkdir()
        self.started = []

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def start(self, script, **environment):
        process = subprocess.Popen(
            [sys.executable, "-u", self.write("main.py", script)],
            cwd=self.folder,
            env={**os.environ, "TMPDIR": str(self.temporary), **environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self.started.append(process)
        return process

    def run(self, script, **environment):
        return self.start(script, **environment).communicate()[0].strip()


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    for process in project.started:
        with process:
            process.kill()


@pytest.fixture
def until():
    def wait(condition):
        deadline = time.monotonic() + 30
        while not (value := condition()):
            assert time.monotonic() < deadline, "it never came about"
            time.sleep(0.01)
        return value

    return wait


@pytest.fixture
def alive():
    def check(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    return check
