"""One test's deployment: a database, and the real worker processes that it starts."""

import contextlib
import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import psycopg

import surefoot
from surefoot.dev.postgres import Postgres
from tests.support.servers import free_port
from tests.support.waiting import PATIENCE, until

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-P", "-m", "surefoot"]


class Server:
    def __init__(self, postgres):
        self.postgres = postgres
        self._numbers = itertools.count()
        self._admin("create database migrated")
        surefoot.App(postgres.url("migrated")).client.database.migrate()

    @classmethod
    @contextlib.contextmanager
    def running(cls):
        # No test cuts the machine's power, so what reaches the kernel is safe enough.
        with Postgres.temporary(port=free_port(), settings={"fsync": "off", "max_connections": "300"}) as postgres:
            yield cls(postgres)

    def create_database(self, template):
        name = f"test_{next(self._numbers)}"
        self._admin(f"create database {name} template {template} strategy file_copy")
        return name

    def drop_database(self, name):
        self._admin(f"drop database {name} with (force)")

    def _admin(self, statement):
        with psycopg.connect(self.postgres.url(), autocommit=True) as conn:
            conn.execute(statement)


class Site:
    def __init__(self, server, folder, monkeypatch, template="migrated"):
        self.postgres = server.postgres
        self.folder = folder
        self.database = server.create_database(template)
        self.url = self.postgres.url(self.database)
        self._server = server
        self._workers = []
        self._conn = None
        monkeypatch.setenv("SUREFOOT_DATABASE_URL", self.url)
        monkeypatch.setenv("TEST_EFFECTS", str(folder))
        # Workers must run the code that the test has imported, even if another checkout is installed.
        monkeypatch.setenv("PYTHONPATH", f"{Path(surefoot.__file__).parents[1]}{os.pathsep}{ROOT}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self._workers:
            worker.kill()
            print(f"--- worker {worker.pid}\n{worker.log()[-6000:]}")
        if self._conn:
            self._conn.close()
        for name, module in list(sys.modules.items()):  # the next test has another database
            if name.startswith("tests.") and isinstance(app := getattr(module, "app", None), surefoot.App):
                app.close()
        self.postgres.start()  # in case the test left it stopped
        self._server.drop_database(self.database)

    def connect(self, **options):
        return psycopg.connect(self.url, **options)

    def sql(self, statement, *parameters):
        """The rows of one statement, which commits by itself."""
        if self._conn is None or self._conn.closed:
            self._conn = self.connect(autocommit=True)
        cursor = self._conn.execute(statement, parameters or None)
        return [] if cursor.description is None else cursor.fetchall()

    def value(self, statement, *parameters):
        return self.sql(statement, *parameters)[0][0]

    def states(self):
        return dict(self.sql("select state, count(*) from surefoot.jobs group by 1"))

    def await_states(self, timeout=PATIENCE, **counts):
        with contextlib.suppress(AssertionError):
            until(lambda: self.states() == counts, timeout)
        assert self.states() == counts

    def await_renewals(self):
        """Until every worker has renewed its lease once more."""
        since = self.value("select clock_timestamp()")
        until(lambda: self.value("select min(renewed_at) from surefoot.worker") > since)

    def restart_database(self, downtime):
        """Crash the server, call `downtime`, and start it again."""
        self.postgres.stop("immediate")
        if self._conn:
            self._conn.close()
        try:
            downtime()
        finally:
            self.postgres.start()

    def command(self, *arguments, env=None, **options):
        """Run `surefoot ...` in the test's folder."""
        return subprocess.run(
            [*COMMAND, *map(str, arguments)],
            **{"cwd": self.folder, "capture_output": True, "text": True, "timeout": 100} | options,
            env=os.environ | (env or {}),
        )

    def worker(self, *arguments, app="tests.support.tasks:app", url=None, env=None, wait=True, program=COMMAND):
        """Give a short `--lease` only to a worker that is meant to lose it: any other would lose it in a stall."""
        env = os.environ | (env or {}) | ({"SUREFOOT_DATABASE_URL": url} if url else {})
        worker = Worker([*program, "worker", app, *map(str, arguments)], self.folder, env, len(self._workers))
        self._workers.append(worker)
        return worker.started() if wait else worker

    def workers(self, count, *arguments, **options):
        return [worker.started() for worker in [self.worker(*arguments, wait=False, **options) for _ in range(count)]]

    def burst(self, *arguments, **options):
        """Run a worker until nothing is due."""
        worker = self.worker("--burst", *arguments, wait=False, **options)
        assert worker.wait(100) == 0
        return worker


class Worker:
    def __init__(self, command, folder, env, number):
        self._log = folder / f"worker-{number}.log"
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log, process_group=0)
        self.pid = self.process.pid

    def log(self):
        return self._log.read_text(errors="replace")

    def logs(self, text):
        until(lambda: text in self.log(), message=f"the worker did not log {text!r}")

    def started(self):
        until(lambda: "worker started" in self.log() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()
        return self

    def family(self):
        """The supervisor and all its descendants."""
        if self.process.poll() is not None:
            return []
        supervisor = psutil.Process(self.pid)
        return [supervisor, *supervisor.children(recursive=True)]

    def signal(self, number):
        self.process.send_signal(number)

    def signal_all(self, number):
        for process in reversed(self.family()):  # the kernel wakes a stopped process group whose parent dies first
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def freeze(self):
        self.signal_all(signal.SIGSTOP)
        until(lambda: all(map(_is_halted, self.family())))

    def thaw(self):
        self.signal_all(signal.SIGCONT)

    def kill(self):
        """As if its host died: no process gets to see another go."""
        self.freeze()
        self.signal_all(signal.SIGKILL)
        self.process.wait()
        for leftover in Path("/dev/shm").glob(f"*faketime_*_{self.pid}"):
            leftover.unlink()

    def stop(self):
        self.signal(signal.SIGTERM)
        return self.wait()

    def wait(self, timeout=PATIENCE):
        return self.process.wait(timeout)


def _is_halted(process):
    """Stops a process that was forked just after the others were stopped."""
    with contextlib.suppress(psutil.NoSuchProcess):
        process.suspend()
        return process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE, psutil.STATUS_DISK_SLEEP)
    return True


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
