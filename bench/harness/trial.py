"""One peer on one fresh store: the moves that workloads are made of."""

import contextlib
import json
import time

from harness.errors import Skipped, require
from harness.one_by_one import add_one_by_one
from harness.shape import Shape
from harness.stores import Postgres, Redis
from harness.workers import POLL_SECONDS, Workers

PLAIN = Shape()


@contextlib.contextmanager
def fresh_trial(peer, shape=PLAIN):
    if missing := shape.needs() - set(peer.meta["features"]):
        raise Skipped(f"the adapter has no {', '.join(sorted(missing))}")
    store = Redis(peer.settings["fsync"]) if peer.meta["backend"] == "redis" else Postgres()
    with contextlib.closing(store):
        trial = Trial(peer, shape, store)
        trial.run("install")
        yield trial


class Trial:
    def __init__(self, peer, shape, store):
        self.peer, self.shape, self.store = peer, shape, store
        self.meta = peer.meta_for(shape) if shape.raises else peer.meta  # for these, `done` means something else
        self.queries = {name: self.meta[name] for name in ("stored", "done")}

    @contextlib.contextmanager
    def ready(self, copies, command, *arguments):
        """Adapter processes that have finished importing and wait for `go`."""
        with contextlib.ExitStack() as stack:
            children = [
                stack.enter_context(self.peer.start(self.store.url, self.shape, command, *arguments, number=number))
                for number in range(1, copies + 1)
            ]
            for child in children:
                child.expect("ready")
            yield children

    def run(self, command, *arguments, timeout=55):
        with self.ready(1, command, *arguments) as [child]:
            child.go()
            return child.expect("result", timeout)

    def producers(self, mode, n=0, seconds=0, copies=1):
        return self.ready(copies, mode, self.peer.settings["payload"], n, seconds)

    @contextlib.contextmanager
    def workers(self):
        with self.ready(self.peer.settings["processes"], "work") as children:
            yield Workers(children)

    def add_crowd(self, n):
        """Add jobs that take no part. The adapter answers with counting queries that leave them out."""
        self.queries = self.run("crowd", n, timeout=600)

    def add_backlog(self, n, one_by_one=False):
        """In bulk, unless asked otherwise and the adapter says how."""
        if one_by_one and "enqueue" in self.meta:
            add_one_by_one(self, n)
        else:
            with self.producers("bulk", n, seconds=600) as [producer]:
                producer.go()
                producer.expect("result", timeout=660)
        self.require_stored(n)
        self.store.settle()
        require(self.done(n) == 0, "jobs count as done before any worker ran")

    def probe(self, workers, timeout, kind="noop", queue=None, lock=None):
        """Enqueue a job, and return the milliseconds until it started. There must be one worker process."""
        [worker] = workers.children
        payload = json.dumps({"i": 0, "t": time.monotonic_ns() // 1000, "pad": ""})
        self.store.conn.execute(self.meta["probe"], {"kind": kind, "payload": payload, "queue": queue, "lock": lock})
        return worker.expect("waited", timeout)[1] / 1000

    def require_stored(self, n):
        stored = self.store.count(self.queries["stored"])
        require(stored == n, f"enqueued {n} jobs but the database holds {stored}")

    def done(self, n):
        return self.store.count(self.queries["done"].replace("{n}", str(n)))

    def await_done(self, n, deadline):
        """When, and how many jobs were done. The time is the start of the probe, whose snapshot is what counts."""
        while True:
            started = time.monotonic()
            done = self.done(n)
            if done == n or started > deadline:
                return started, done
            time.sleep(max(POLL_SECONDS, time.monotonic() - started))  # leave the CPU to the worker
