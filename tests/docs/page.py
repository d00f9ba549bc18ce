"""A page of the manual, whose examples a test runs as a reader would."""

import importlib
import os
import re
import shlex
import subprocess
import sys
from typing import NamedTuple

import surefoot
from tests.support.site import COMMAND, ROOT

TASKS = "# tasks.py\n"
PLAIN_TASKS = """
import surefoot

app = surefoot.App()
ping = app.task("ping")(lambda ctx: "pong")
pay = app.task("pay", guarantee="at_most_once")(lambda ctx: None)
"""


class Block(NamedTuple):
    language: str
    code: str


def blocks_in(text):
    return [Block(*found) for found in re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)]


class Page:
    """Blocks that start with `# tasks.py` make up that file. Each of the others is picked by some text in it.

    A page that shows no tasks gets `PLAIN_TASKS`.
    """

    def __init__(self, path, site):
        self.names = {}  # shared by the Python blocks
        self.variables = {}  # for the shell blocks
        self._site = site
        found = blocks_in((ROOT / path).read_text())
        self._blocks = [block for block in found if not block.code.startswith(TASKS)]
        self.unused = list(self._blocks)
        tasks = "\n\n".join(code for _, code in found if code.startswith(TASKS))
        (site.folder / "tasks.py").write_text(tasks or PLAIN_TASKS)

    def __getitem__(self, name):
        return self.names[name]

    @property
    def tasks(self):
        return importlib.import_module("tasks")

    def block(self, text):
        [block] = [block for block in self._blocks if text in block.code]
        if block in self.unused:
            self.unused.remove(block)
        return block

    def run(self, text):
        """Gives the rows of SQL, and the output of a shell."""
        language, code = self.block(text)
        if language == "sql":
            return self._site.sql(code)
        if language == "python":
            return exec(code, self.names)
        script = f'surefoot() {{ {shlex.join(COMMAND)} "$@"; }}\n{code}'
        done = subprocess.run(["sh", "-ec", script], env=os.environ | self.variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def arguments(self, text):
        """Those of a block that is one `surefoot` command."""
        program, *arguments = shlex.split(self.block(text).code)
        assert program == "surefoot"
        return arguments

    def worker(self, text=None):
        """The worker that a block starts, or else a plain one."""
        command, app, *options = self.arguments(text) if text else ("worker", "tasks:app")
        assert command == "worker"
        return self._site.worker(*options, app=app)


def forget_tasks():
    """The next page has another tasks.py, or another database."""
    if tasks := sys.modules.pop("tasks", None):
        for value in vars(tasks).values():
            if isinstance(value, surefoot.App):
                value.close()
