"""One run: set everything up, produce and break things for a while, and let the work drain."""

import contextlib
import functools
import math
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import psycopg

import surefoot
from surefoot.sealing import new_key_pair
from tests.chaos import evidence, stalls, tasks
from tests.chaos.broken import edit_functions
from tests.chaos.cluster import OWNER, Cluster
from tests.chaos.faults import Faults
from tests.chaos.hosts import Host
from tests.chaos.ledger import Ledger
from tests.chaos.namespaces import SmallDisk
from tests.chaos.operating import settle_uncertain_jobs
from tests.chaos.producers import Producer, Producers
from tests.chaos.readers import Readers
from tests.support.effects import record
from tests.support.site import ROOT
from tests.support.waiting import until

# Quick jobs are claimed by the hundred only by a worker that has no slow ones.
_HOSTS = {
    "host1": ["--concurrency", "24"],
    "host2": ["--concurrency", "24", "--queue", "default"],
    "host3": ["--concurrency", "24", "--queue", "default"],
    "host4": ["--concurrency", "48", "--queue", "bulk"],
}
_PRODUCERS = 4
_HEAD_START = 30  # jobs, before the first fault
_SINGLES_PER_BULK = 3
_LARGEST_BULK = 400
_LARGEST_BACKLOG = 600
_STUCK_AFTER = 60  # seconds in which no job ended
_BACKLOG = "select surefoot.backlog('default') + (select count(*) from surefoot.blocked)"
_UNFINISHED = """
    select (select count(*) from surefoot.job) - (select count(*) from surefoot.outcome where state <> 'uncertain')"""


class Plan(NamedTuple):
    seed: int
    seconds: float
    rate: float  # of jobs that are enqueued singly
    lease: float
    weights: dict  # of the faults
    fault_every: float
    has_own_networks: bool
    edits: tuple = ()


class Run:
    def __init__(self, folder, plan):
        self._folder = folder
        self._plan = plan
        self._ledger = Ledger(folder)
        self._cluster = Cluster()
        self._hosts = []
        self._time_is_up = threading.Event()
        self._drained = threading.Event()
        self._crowded = False

    def perform(self):
        """Gives the evidence."""
        with self._cluster as cluster, Readers() as readers, ThreadPoolExecutor(100) as threads:
            try:
                began = time.monotonic()
                producers, faults = self._set_up(readers)
                tending = [
                    threads.submit(stalls.watch_machine, self._drained),
                    threads.submit(stalls.watch_database, cluster, self._drained),
                    threads.submit(stalls.watch_supervisors, self._hosts, self._drained),
                    threads.submit(self._operate),
                    threads.submit(self._keep_workers_up),
                ]
                until(lambda: all(host.is_serving for host in self._hosts), 120, "the workers did not start")
                record("schedule", name="each second", every=1, since=began - 1)  # it ticks at whole seconds
                producing = [threads.submit(self._produce, producers, number) for number in range(_PRODUCERS)]
                producing.append(threads.submit(self._produce_in_bulk, producers))
                until(lambda: producers.singles >= _HEAD_START, 120, "the producers did not start")
                for future in self._inject(faults, threads) + producing:
                    future.result()
                self._drain()
                readers.finish(_STUCK_AFTER)
                self._drained.set()
                for future in tending:
                    future.result()
                self._stop_workers()
            finally:
                self._time_is_up.set()
                self._drained.set()
                threads.shutdown()
                for worker in (worker for host in self._hosts for worker in host.workers):
                    worker.kill()
                tasks.app.close()
            with cluster.connect() as conn:
                return evidence.gather(conn, self._ledger, self._folder, self._plan.lease)

    def _set_up(self, readers):
        cluster, plan, files = self._cluster, self._plan, self._folder / "files"
        files.mkdir()
        disk = cluster.enter_context(SmallDisk(files)) if "full disk" in plan.weights else None
        cluster.start()
        with contextlib.closing(surefoot.App(cluster.url(OWNER))) as app:
            app.client.database.migrate()
        with cluster.connect(OWNER) as conn:
            conn.execute(Path(__file__).with_name("audit.sql").read_text())
            edit_functions(conn, plan.edits)
        producers = Producers(cluster.door("producers"), readers)
        os.environ.update(
            TEST_EFFECTS=str(self._folder),
            PYTHONPATH=os.pathsep.join([str(Path(surefoot.__file__).parents[1]), str(ROOT)]),
            SUREFOOT_DATABASE_URL=producers.door.address,
            SUREFOOT_FILES=str(files),
            **_keys(),
        )
        for name, options in _HOSTS.items():
            host = Host(name, cluster, self._folder, options, plan.lease, has_own_network=plan.has_own_networks)
            self._hosts.append(host)
            host.start()
        cluster.add_replica()
        return producers, Faults(cluster, self._hosts, producers, disk)

    def _random(self, purpose):
        return random.Random(f"{self._plan.seed} {purpose}")

    def _produce(self, producers, number):
        """As far as the workers keep up. It makes up for an outage."""
        began = time.monotonic()
        with contextlib.closing(Producer(producers, self._random(number), f"producer {number}")) as producer:
            while not self._time_is_up.is_set():
                if self._crowded or producers.singles > (time.monotonic() - began) * self._plan.rate:
                    time.sleep(0.02)
                else:
                    producer.order_something()

    def _produce_in_bulk(self, producers):
        size, ordered = min(math.ceil(self._plan.rate), _LARGEST_BULK), 0
        with contextlib.closing(Producer(producers, self._random("bulk"), "bulk")) as producer:
            while not self._time_is_up.wait(0.2):
                if (ordered + size) * _SINGLES_PER_BULK <= producers.singles:
                    producer.order_bulk(size)
                    ordered += size

    def _inject(self, faults, threads):
        """Each kind in turn as dealt from a shuffled deck, so that even a short run has most of them."""
        plan, rng, begun = self._plan, self._random("faults"), []
        deck = [kind for kind, weight in plan.weights.items() for _ in range(weight)]
        hand = rng.sample(list(plan.weights), len(plan.weights))
        for _ in range(math.ceil(plan.seconds / plan.fault_every)):
            time.sleep(rng.uniform(0, 2 * plan.fault_every))
            hand = hand or rng.sample(deck, len(deck))
            begun.append(threads.submit(faults.inject, hand.pop(0), self._random(f"fault {len(begun)}")))
        self._time_is_up.set()
        return begun

    def _operate(self):
        down = psycopg.OperationalError, psycopg.errors.ReadOnlySqlTransaction
        while not self._drained.wait(0.1):
            with contextlib.suppress(*down), self._cluster.connect() as conn:
                while not self._drained.wait(0.3):
                    self._crowded = conn.execute(_BACKLOG).fetchone()[0] > _LARGEST_BACKLOG
                    settle_uncertain_jobs(conn, self._ledger)

    def _keep_workers_up(self):
        while not self._drained.wait(0.1):
            for host in self._hosts:
                host.keep_up()

    def _drain(self):
        record("quiet")
        with self._cluster.connect() as conn:
            [(quiet,)] = conn.execute("select clock_timestamp()")
            _await_none(conn, "select count(*) from surefoot.schedule where (fired_at > %s) is not true", quiet)
            conn.execute("update surefoot.schedule set paused = true, due_at = null")
            _await_none(conn, _UNFINISHED)

    def _stop_workers(self):
        for host in self._hosts:
            host.worker.signal(signal.SIGTERM)
        for host in self._hosts:
            host.worker.wait()


def _await_none(conn, count, *parameters):
    """Or until the count has stopped falling: the checker will tell."""
    fewest, since = math.inf, time.monotonic()
    while fewest and time.monotonic() < since + _STUCK_AFTER:
        time.sleep(0.2)
        [(left,)] = conn.execute(count, parameters)
        if left < fewest:
            fewest, since = left, time.monotonic()


@functools.cache
def _keys():
    public, private = new_key_pair()
    return {"SUREFOOT_PUBLIC_KEY": public, "SUREFOOT_PRIVATE_KEY": private, "SUREFOOT_VAULT_KEY": ""}
