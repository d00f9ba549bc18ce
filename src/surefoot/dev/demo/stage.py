"""Where the demo plays: a temporary PostgreSQL, and real workers."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import psycopg
from psycopg.rows import TupleRow

from surefoot import SurefootError
from surefoot.dev.demo import tasks
from surefoot.dev.postgres import Postgres
from surefoot.dev.watchdog import Watchdog

LEASE = 2

_SUREFOOT = [sys.executable, "-P", "-m", "surefoot"]
_APP = f"{tasks.__name__}:app"


class Stage:
    def __init__(self, conn: psycopg.Connection[TupleRow], directory: Path) -> None:
        self.conn = conn
        self.outbox = directory / tasks.OUTBOX
        self._directory = directory
        self._log = directory / "log"
        self._worker: Watchdog | None = None

    @classmethod
    @contextlib.contextmanager
    def set_up(cls) -> Iterator["Stage"]:
        # libpq fills the gaps in a URL from these, and PGHOSTADDR would even lead it to another server.
        for name in [name for name in os.environ if name.startswith("PG")]:
            del os.environ[name]
        with Postgres.temporary() as postgres, psycopg.connect(postgres.url(), autocommit=True) as conn:
            directory = postgres.log_file.with_name("demo")  # It goes with the server, however this process ends.
            directory.mkdir(mode=0o700)
            os.environ |= {"SUREFOOT_DATABASE_URL": postgres.url(), "SUREFOOT_FILES": str(directory / "files")}
            stage = cls(conn, directory)
            stage._create_tables()
            try:
                yield stage
            finally:
                stage.stop_worker(signal.SIGKILL)
                tasks.app.close()

    def start_worker(self) -> None:
        options = ["--concurrency=8", f"--lease={LEASE}", "--grace=0", "--log-level=warning"]
        self._worker = Watchdog([*_SUREFOOT, "worker", _APP, *options], options={"cwd": self._directory}, log=self._log)

    def stop_worker(self, how: signal.Signals) -> None:
        if self._worker:
            self._worker.stop(how)
            self._worker = None

    @property
    def worker_is_running(self) -> bool:
        return self._worker is not None and self._worker.running

    def failure(self, what: str) -> SurefootError:
        last_lines = self._log.read_text(errors="replace").splitlines()[-10:]
        return SurefootError("\n".join([f"{what}. The log ends:", *last_lines]) if last_lines else what)

    def _create_tables(self) -> None:
        with self._log.open("ab") as log:
            migrate = subprocess.run([*_SUREFOOT, "migrate"], cwd=self._directory, stdout=subprocess.PIPE, stderr=log)
        if migrate.returncode:
            raise self.failure("`surefoot migrate` failed")
        self.conn.execute(tasks.TABLE)
        self.outbox.touch()
