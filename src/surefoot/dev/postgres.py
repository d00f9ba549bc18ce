"""An embedded PostgreSQL for development, the demo and tests."""

import contextlib
import fcntl
import hashlib
import logging
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal, Self
from urllib.parse import quote

from psycopg import pq

from surefoot.dev import account, binaries
from surefoot.dev.watchdog import Watchdog
from surefoot.errors import ConfigurationError

logger = logging.getLogger(__name__)

_STOP_SIGNALS = {"fast": signal.SIGINT, "immediate": signal.SIGQUIT}
_START_SECONDS = 60
_LOCK_SECONDS = 3  # Long enough for the server of an owner that was just killed to stop.


class Postgres:
    """A PostgreSQL server that ends no later than the process that started it.

    The directory given holds the server's log and a link to the cluster, which the first start makes. One server at
    a time can use it. The server listens on a Unix socket that only this user can reach. With `port` it also listens
    on 127.0.0.1, where any user of this machine can connect without a password.
    """

    bin_dir: Path
    """Where `psql`, `pg_dump` and the other programs are. Known once started."""

    def __init__(self, data_dir: Path, *, port: int | None = None, settings: Mapping[str, str] | None = None) -> None:
        self.port = port
        self._settings = dict(settings or {})
        self._home = Path(data_dir).resolve()
        self._link = self._home / "data"
        self.log_file = self._home / "postgres.log"
        # A socket's path has room for about 100 bytes, which neither the data directory nor TMPDIR is sure to leave.
        digest = hashlib.sha256(bytes(self._home)).hexdigest()[:16]
        self._socket_dir = Path(f"/tmp/surefoot-{os.geteuid()}-{digest}")
        self._is_temporary = False
        self._watchdog: Watchdog | None = None

    @classmethod
    @contextlib.contextmanager
    def temporary(cls, *, port: int | None = None, settings: Mapping[str, str] | None = None) -> Iterator[Self]:
        """A running server of which nothing is left afterwards, even if this process is killed while it runs."""
        with tempfile.TemporaryDirectory(prefix="surefoot-") as directory:
            os.chmod(directory, 0o711)
            server = cls(Path(directory), port=port, settings=settings)
            server._is_temporary = True
            try:
                server.start()
                yield server
            finally:
                server.remove()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.stop()

    @property
    def data_dir(self) -> Path:
        """Where the cluster really is, once started. For root, that may be outside the directory given."""
        return self._link.resolve()

    def url(self, database: str = "postgres") -> str:
        """The superuser's URL, over the Unix socket. It is the same after a restart."""
        return f"postgresql://postgres@/{quote(database, safe='')}?host={self._socket_dir}&port={self.port or 5432}"

    def start(self) -> None:
        """Return once the server accepts connections. Does nothing if it is running."""
        if self._watchdog and self._watchdog.running:
            return
        self.stop()  # Lets go of a server that ended by itself.
        try:
            with self._lock() as lock:
                self.bin_dir = binaries.find_or_install(self._version())
                if not self._link.is_symlink():
                    self._create_cluster()
                self._launch(lock)
        except OSError as error:
            raise ConfigurationError(
                f"cannot keep a database in {self._home}: {error}; use another directory"
            ) from None

    def stop(self, mode: Literal["fast", "immediate"] = "fast") -> None:
        """Return once the server has ended. `immediate` is like a crash: the next start has to recover."""
        if self._watchdog:
            self._watchdog.stop(_STOP_SIGNALS[mode])
            self._watchdog = None

    def remove(self) -> None:
        """Stop the server and delete its data, wherever it is."""
        self.stop("immediate")
        if self._link.is_symlink():
            with self._lock():
                if (self.data_dir / "PG_VERSION").exists():
                    shutil.rmtree(self.data_dir)
                self._link.unlink()

    @contextlib.contextmanager
    def _lock(self) -> Iterator[int]:
        self._home.mkdir(parents=True, exist_ok=True)
        with (self._home / "lock").open("a") as lock:
            deadline = time.monotonic() + _LOCK_SECONDS
            while not _try_lock(lock.fileno()):
                if time.monotonic() > deadline:
                    raise ConfigurationError(
                        f"another process is using the database in {self._home}; stop it, or use another directory"
                    )
                time.sleep(0.02)
            yield lock.fileno()

    def _version(self) -> int | None:
        """The major version to run: a cluster works only with the one that made it."""
        requested = binaries.requested_version()
        if not self._link.is_symlink():
            return requested
        try:
            version = int((self.data_dir / "PG_VERSION").read_text())
        except FileNotFoundError:
            raise ConfigurationError(
                f"the data in {self.data_dir} is gone; remove {self._link} to start anew"
            ) from None
        if requested not in (None, version):
            logger.warning("Running PostgreSQL %d, not %d: it made the data in %s", version, requested, self._home)
        return version

    def _create_cluster(self) -> None:
        if (self._home / "PG_VERSION").exists():
            raise ConfigurationError(f"{self._home} is itself a PostgreSQL cluster; use another directory")
        parent = self._home if account.server_can_enter(self._home) else account.make_shared_directory()
        cluster = Path(tempfile.mkdtemp(prefix="cluster-", dir=parent))
        try:
            account.give_to_server(cluster)
            options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
            initdb = subprocess.run(
                [self.bin_dir / "initdb", *options, cluster],
                capture_output=True,
                text=True,
                **account.process_options(),
            )
            if initdb.returncode:
                raise ConfigurationError(f"could not create a database in {parent}:\n{initdb.stderr.strip()}")
            # The link comes last, so that a cluster that is half made is never used.
            self._link.symlink_to(cluster.name if parent == self._home else cluster)
        except BaseException:
            shutil.rmtree(cluster, ignore_errors=True)
            raise

    def _launch(self, lock: int) -> None:
        account.make_private_directory(self._socket_dir)
        if self._accepts_connections():
            raise ConfigurationError(
                f"a server is still running in {self.data_dir}; stop the process named in its postmaster.pid"
            )
        settings = self._settings | {
            "listen_addresses": "127.0.0.1" if self.port else "",
            "port": str(self.port or 5432),
            "unix_socket_directories": str(self._socket_dir),
        }
        self.log_file.write_bytes(b"")
        self._watchdog = Watchdog(
            [
                self.bin_dir / "postgres",
                "-D",
                self.data_dir,
                *(f"--{name}={value}" for name, value in settings.items()),
            ],
            options=account.process_options(),
            log=self.log_file,
            hold=[lock],
            remove=[self._socket_dir],
            remove_if_orphaned=[self.data_dir, self._home] if self._is_temporary else [],
        )
        try:
            self._wait_until_ready(self._watchdog)
        except BaseException:
            self.stop("immediate")
            raise

    def _wait_until_ready(self, watchdog: Watchdog) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not self._accepts_connections():
            if not watchdog.running or time.monotonic() > deadline:
                last_lines = self.log_file.read_text(errors="replace").splitlines()[-6:]
                raise ConfigurationError("\n".join(["PostgreSQL did not start. Its log ends:", *last_lines]))
            time.sleep(0.01)

    def _accepts_connections(self) -> bool:
        return pq.PGconn.ping(f"{self.url()}&connect_timeout=2".encode()) == pq.Ping.OK


def _try_lock(file: int) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
