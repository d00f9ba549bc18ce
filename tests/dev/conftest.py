import os
import subprocess

import psutil
import pytest

from surefoot.dev.postgres import Postgres
from tests.support.site import COMMAND, is_alive
from tests.support.waiting import until


class Command:
    """A running `surefoot ...`, in a process group of its own as in a shell."""

    def __init__(self, arguments, folder, log, env):
        self._log = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [*COMMAND, *arguments], cwd=folder, env=os.environ | env, stdout=output, stderr=output, process_group=0
            )

    @property
    def output(self):
        return self._log.read_text()

    def says(self, text, times=1):
        until(lambda: self.output.count(text) >= times or self.process.poll() is not None, 60)
        assert self.output.count(text) >= times
        return self

    def end(self, signal):
        """Signal its group, and see every process that it had started go. Gives the exit code."""
        family = psutil.Process(self.process.pid).children(recursive=True)
        assert family
        os.killpg(self.process.pid, signal)
        code = self.process.wait(30)
        until(lambda: not any(is_alive(process.pid) for process in family), message="a process was left behind")
        return code


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty working directory, with no database or file store set."""
    for name in list(os.environ):
        if name.startswith(("PG", "DB_", "DATABASE_URL", "SUREFOOT_DATABASE_URL", "SUREFOOT_FILES")):
            monkeypatch.delenv(name)
    folder = tmp_path / "my project"
    folder.mkdir()
    yield folder
    Postgres(folder / ".surefoot" / "postgres").remove()


@pytest.fixture
def launch(project, tmp_path):
    commands = []

    def launch(*arguments, **env):
        commands.append(Command(arguments, project, tmp_path / f"output-{len(commands)}", env))
        return commands[-1]

    yield launch
    for command in commands:
        command.process.terminate()
        command.process.wait(30)
        print(command.output)
