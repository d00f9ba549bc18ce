import json
import os
import pty
import select
import subprocess
import sys

import pytest

from surefoot._cli import main
from tests.support.site import COMMAND
from tests.support.waiting import until


class Cli:
    """Runs commands in this process, which saves starting Python for each. Its output is a pipe."""

    def __init__(self, monkeypatch, capfd):
        self._monkeypatch, self._capfd = monkeypatch, capfd

    def run(self, *arguments):
        self._capfd.readouterr()
        self._monkeypatch.setattr(sys, "argv", ["surefoot", *map(str, arguments)])
        with pytest.raises(SystemExit) as exited:
            main()
        return subprocess.CompletedProcess(arguments, exited.value.code or 0, *self._capfd.readouterr())

    def __call__(self, *arguments):
        done = self.run(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def refuses(self, *arguments):
        """The one line that says why."""
        done = self.run(*arguments)
        assert done.returncode == 1, done
        [line] = done.stderr.splitlines()
        assert line.startswith("error: ")
        return line


@pytest.fixture
def cli(site, monkeypatch, capfd):
    monkeypatch.chdir(site.folder)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)  # typer replaces it
    return Cli(monkeypatch, capfd)


class Terminal:
    """A command in a process of its own, on a narrow terminal."""

    def __init__(self, arguments, folder):
        self._ours, theirs = pty.openpty()
        self._seen = b""
        env = os.environ | {"TERM": "xterm-256color", "COLUMNS": "70", "NO_COLOR": "", "PYTHONUTF8": "1"}
        command = [*COMMAND, *map(str, arguments)]
        self.process = subprocess.Popen(command, cwd=folder, env=env, stdin=theirs, stdout=theirs, stderr=theirs)
        self._theirs = theirs  # kept open, so that reading outlasts the command

    def screen(self):
        while select.select([self._ours], [], [], 0)[0]:
            self._seen += os.read(self._ours, 65536)
        return self._seen.decode(errors="replace")

    def shows(self, text):
        until(lambda: text in self.screen() or self.process.poll() is not None)
        assert text in self.screen()

    def type(self, text):
        os.write(self._ours, text.encode())

    def wait(self):
        until(lambda: (self.screen(), self.process.poll())[1] is not None)
        return self.process.returncode

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)
        os.close(self._theirs)


@pytest.fixture
def terminal(site):
    opened = []

    def start(*arguments):
        opened.append(Terminal(arguments, site.folder))
        return opened[-1]

    yield start
    for each in opened:
        each.close()
