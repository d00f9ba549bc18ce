"""A project made of a page's examples, as a new user would make it."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import httpx

from tests.support.site import Worker


class Project:
    """A Python block that starts with a file's name is added to that file. Shell blocks are picked by their text."""

    def __init__(self, blocks, site, **variables):
        self._site = site
        self._blocks = blocks
        self.unused = [code for language, code in self._blocks if language != "python"]
        self._env = {name: value for name, value in os.environ.items() if name != "SUREFOOT_DATABASE_URL"}
        self._env |= {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": ""}
        self._env |= {"HOME": str(site.folder), **variables}

    def write_files(self):
        for language, code in self._blocks:
            if language == "python":
                self.append(re.match(r"# (\S+\.py)\n", code)[1], code)

    def append(self, name, code):
        with (self._site.folder / name).open("a") as file:
            file.write(f"\n{code}")

    def shell(self, script):
        done = subprocess.run(
            ["sh", "-ec", script], cwd=self._site.folder, env=self._env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    def run(self, text):
        return self.shell(self._take(text))

    def start(self, text, *more):
        command = ["sh", "-c", f"exec {self._take(text).strip()} {shlex.join(more)}"]
        self._site._workers.append(Worker(command, self._site.folder, self._env, text.split()[0]))
        return self._site._workers[-1]

    def serve(self):
        """The web server, and a client for it."""
        server = self.start("gunicorn", "--bind=127.0.0.1:0")
        server.logs("Listening at")
        address = re.search(r"Listening at: (\S+)", server.log())[1]
        return server, httpx.Client(base_url=address, timeout=60, trust_env=False, headers={"Connection": "close"})

    def _take(self, text):
        [code] = [code for code in self.unused if text in code]
        self.unused.remove(code)
        return code
