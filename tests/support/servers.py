"""PgBouncer and the other things that tests need from the machine."""

import atexit
import contextlib
import glob
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from psycopg import pq
from psycopg.conninfo import conninfo_to_dict

from surefoot.dev import account
from surefoot.dev.watchdog import Watchdog

BUILT_PGBOUNCER = Path(__file__).parents[2] / ".cache" / "pgbouncer"
PREPARED_STATEMENTS_SINCE = (1, 21)

_ports = iter(range(20_000, 32_000, 2))  # below those that the kernel hands out; Vault also takes the next one
_reservations = contextlib.ExitStack()  # whoever has the UDP port has the TCP one
atexit.register(_reservations.close)


def free_port():
    """A port that nothing else takes, even while its server is down: not the kernel, and no other test process."""
    for port in _ports:
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack, socket.socket() as probe:
            stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind(("127.0.0.1", port))
            probe.bind(("127.0.0.1", port))
            _reservations.enter_context(stack.pop_all())
            return port
    raise AssertionError("no port is free")


def libfaketime():
    """The path of the library, for LD_PRELOAD."""
    for pattern in ("/usr/lib/*/faketime", "/usr/lib*/faketime", "/usr/lib64/libfaketime", "/usr/local/lib/faketime"):
        for path in glob.glob(f"{pattern}/libfaketime.so.1"):
            return Path(path)
    raise missing("libfaketime is not installed (Linux only)")


def skewed(offset):
    """The environment for a process whose wall clock is off by this much, such as "+1h"."""
    return {
        "LD_PRELOAD": str(libfaketime()),
        "FAKETIME": offset,
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }


@dataclass(frozen=True)
class PgBouncer:
    port: int

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"


@contextlib.contextmanager
def pgbouncer(postgres, *, pool_size, prepared_statements, pool_mode="transaction"):
    """PgBouncer, in front of every database of `postgres`."""
    program, version = _find_pgbouncer(PREPARED_STATEMENTS_SINCE if prepared_statements else (1, 0))
    server = conninfo_to_dict(postgres.url())
    bouncer = PgBouncer(free_port())
    config = [
        "[databases]",
        f"* = host={server['host']} port={server['port']} user=postgres",
        "[pgbouncer]",
        "listen_addr = 127.0.0.1",
        f"listen_port = {bouncer.port}",
        "unix_socket_dir =",
        "auth_type = any",
        f"pool_mode = {pool_mode}",
        f"default_pool_size = {pool_size}",
        "max_client_conn = 500",
        "server_login_retry = 1",
    ]
    if version >= PREPARED_STATEMENTS_SINCE:
        config.append(f"max_prepared_statements = {200 if prepared_statements else 0}")

    with tempfile.TemporaryDirectory(prefix="surefoot-pgbouncer-", dir="/tmp") as name:
        directory = Path(name)
        ini, log = directory / "pgbouncer.ini", directory / "log"
        ini.write_text("\n".join(config) + "\n")
        # A copy, because `nobody` may be unable to reach the checkout.
        command = [Path(shutil.copy(program, directory)), ini]
        for path in (*command, directory):
            account.give_to_server(path)
        watchdog = Watchdog(command, options=account.process_options(), log=log, remove_if_orphaned=[directory])
        try:
            deadline = time.monotonic() + 30
            while pq.PGconn.ping(f"{bouncer.url('pgbouncer')}?connect_timeout=2".encode()) != pq.Ping.OK:
                assert watchdog.running, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.01)
            yield bouncer
        finally:
            watchdog.stop(signal.SIGQUIT)


def _find_pgbouncer(oldest):
    search_path = os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])
    for program in (BUILT_PGBOUNCER, shutil.which("pgbouncer", path=search_path)):
        if program and os.path.exists(program):
            banner = subprocess.check_output([program, "--version"], text=True)
            version = tuple(map(int, re.search(r"(\d+)\.(\d+)", banner).groups()))
            if version >= oldest:
                return program, version
    raise missing("PgBouncer {}.{} or newer is not installed".format(*oldest))


def missing(reason):
    if os.environ.get("CI") == "true":
        return pytest.fail.Exception(f"{reason}, and CI may not skip tests")
    return pytest.skip.Exception(reason)
