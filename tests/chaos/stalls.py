"""Recording the stalls that nobody injected, so that the checker need not guess at them."""

import contextlib
import time
from pathlib import Path

import psycopg

from tests.support.effects import record

_NAP = 0.02
_SHORTEST = {"machine": 0.05, "database": 0.25}


def watch_machine(done):
    awake = time.monotonic()
    while not done.wait(_NAP):
        awake = _note("machine", awake + _NAP)


def watch_database(cluster, done):
    """A commit waits for the disk and the replica."""
    while not done.wait(0.1):
        with contextlib.suppress(psycopg.Error), cluster.connect() as conn:
            while not done.wait(0.1):
                since = time.monotonic()
                conn.execute("insert into chaos.probe values (now())")
                _note("database", since)


def watch_supervisors(hosts, done):
    """On a busy machine, one process can starve while others run. Linux says how long each has waited for a core."""
    waits, since = {}, time.monotonic()
    while not done.wait(0.25):
        before, waits = waits, {}
        for pid in [host.worker.pid for host in hosts if host.is_serving]:
            with contextlib.suppress(OSError):
                waits[pid] = int(Path(f"/proc/{pid}/schedstat").read_text().split()[1]) / 1e9
        longest = max((wait - before.get(pid, wait) for pid, wait in waits.items()), default=0)
        now = time.monotonic()
        if longest > (now - since) / 2:
            record("stall", of="supervisor", since=now - longest)
        since = now


def _note(of, since):
    if (now := time.monotonic()) - since > _SHORTEST[of]:
        record("stall", of=of, since=since)
    return now
