"""A database with the application published in it, and the real commands that run against it."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time

import psutil
import psycopg
from bench.harness.meters import cpu_seconds, tree_sum
from bench.web import database, servers
from bench.wide.tasks import make_app

APP = "bench.wide.tasks:app"
COMMAND = [sys.executable, "-m", "surefoot"]
PATIENCE = 30


def check(what, found, expected):
    if found != expected:
        sys.exit(f"{what}: found {found!r:.200}, and expected {expected!r:.200}")


class Site:
    def __init__(self, url, **shape):
        self.url = url
        self.environment = os.environ | {"SUREFOOT_DATABASE_URL": url, "WIDE_SHAPE": json.dumps(shape)}
        self.command("migrate", APP)
        self.app = make_app(url, **shape)
        self.conn = psycopg.connect(url, autocommit=True)
        self._workers = []

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.app.close()
        self.conn.close()

    def rows(self, statement, *arguments):
        return self.conn.execute(statement, arguments).fetchall()

    def value(self, statement, *arguments):
        return self.rows(statement, *arguments)[0][0]

    def cpu_seconds(self):
        """So far, of the workers and of the database server, but for this session."""
        own = psutil.Process(self.conn.info.backend_pid)
        workers = sum(tree_sum(process.pid, cpu_seconds) for process, _ in self._workers)
        return workers, tree_sum(own.ppid(), cpu_seconds) - cpu_seconds(own)

    def cpu_since(self, before, count):
        """The microseconds for each of so many, in the workers and in the database."""
        return [(now - then) * 1e6 / count for now, then in zip(self.cpu_seconds(), before, strict=True)]

    def command(self, *words, stdin=""):
        done = subprocess.run([*COMMAND, *words], env=self.environment, input=stdin, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"surefoot {words[0]} failed: {done.stderr}")
        return done.stdout

    def wait_until(self, statement, *arguments):
        deadline = time.monotonic() + PATIENCE
        while not self.value(statement, *arguments):
            for process, log in self._workers:
                if process.poll() is not None:
                    log.seek(0)
                    sys.exit(f"a worker exited: {log.read()[-4000:]}")
            if time.monotonic() > deadline:
                sys.exit(f"still false after {PATIENCE} s: {statement}")
            time.sleep(0.03)

    @contextlib.contextmanager
    def workers(self, count=1, url=None):
        """So many more, with their default settings: they log each job, to a file."""
        environment = self.environment | {"SUREFOOT_DATABASE_URL": url or self.url}
        with contextlib.ExitStack() as stack:
            added = []
            for _ in range(count):
                log = stack.enter_context(tempfile.TemporaryFile("a+"))
                process = subprocess.Popen([*COMMAND, "worker", APP], env=environment, stderr=log)
                added.append((stack.enter_context(process), log))
            for process, _ in added:
                stack.callback(process.terminate)
            self._workers += added
            stack.callback(self._workers.__delitem__, slice(-count, None))
            pids = [process.pid for process, _ in added]
            self.wait_until("select count(*) = %s from surefoot.worker where pid = any(%s)", count, pids)
            yield [process for process, _ in self._workers]

    def server(self):
        return servers._serving([*COMMAND, "serve", APP, "--bind=127.0.0.1:{}"], self.url, **self.environment)


@contextlib.contextmanager
def fresh(**shape):
    with database.temporary("wide") as url, Site(url, **shape) as site:
        yield site
