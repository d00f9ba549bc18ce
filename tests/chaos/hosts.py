"""Hosts: each has its own way to the database, and a worker that is restarted when it ends."""

import contextlib
import fcntl
import itertools
import os
import subprocess
import threading
import time

import psutil

from tests.chaos.namespaces import Network
from tests.chaos.timeline import STARTUP
from tests.support.effects import record
from tests.support.site import COMMAND, Worker

MAX_JOBS = 1000  # of a runner
_numbers = itertools.count(1)


class Host:
    def __init__(self, name, cluster, folder, options, lease, *, has_own_network):
        self.name = name
        self.lease = lease
        self.network = cluster.enter_context(contextlib.closing(Network(name))) if has_own_network else None
        self.door = cluster.door(name, self.network.gateway) if self.network else cluster.door(name)
        self.trouble = threading.Lock()  # held by a fault that lasts, or that ends the worker
        self.release = 0
        self.workers = []  # all that it has had
        self._folder = folder
        self._options = [*options, "--lease", str(lease), "--grace", "1", "--max-jobs", str(MAX_JOBS)]

    @property
    def worker(self):
        return self.workers[-1]

    def start(self):
        name = f"worker-{next(_numbers)}"
        env = {"SUREFOOT_DATABASE_URL": self.door.address, "CHAOS_RELEASE": str(self.release)}
        env |= {"CHAOS_HOST": self.name, "CHAOS_WORKER": name}
        command = [*(self.network.launcher if self.network else []), *COMMAND, "worker", "tests.chaos.tasks:app"]
        self.workers.append(PipedWorker(self.name, name, [*command, *self._options], self._folder, os.environ | env))

    @property
    def is_serving(self):
        return self.worker.has_started and self.worker.process.poll() is None

    def keep_up(self):
        """As a process manager would."""
        if self.trouble.acquire(blocking=False):
            self.restart_if_ended()
            self.trouble.release()

    def restart_if_ended(self):
        if (code := self.worker.process.poll()) is not None:
            record("exit", worker=self.worker.name, code=code)
            self.start()

    def runners(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            family = self.worker.family()
            return [process for process in family[1:] if process.ppid() != self.worker.pid]
        return []


class PipedWorker(Worker):
    """Its log goes through a pipe, whose reader can be held up by taking `reading`."""

    def __init__(self, host, name, command, folder, env):
        self.name = name
        self.has_started = False
        self.reading = threading.Lock()
        self._log = folder / f"{name}.log"
        self.process = subprocess.Popen(
            command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, process_group=0
        )
        self.pid = self.process.pid
        if hasattr(fcntl, "F_SETPIPE_SZ"):
            fcntl.fcntl(self.process.stdout, fcntl.F_SETPIPE_SZ, 4096)  # so that a short stall fills it
        threading.Thread(target=self._read_log, args=[host, time.monotonic()], daemon=True).start()

    def _read_log(self, host, since):
        with self.process.stdout as pipe, self._log.open("wb", buffering=0) as log:
            while not self.has_started and (line := pipe.readline()):
                log.write(line)
                self.has_started = b"worker started" in line
            with contextlib.suppress(FileNotFoundError):  # the run is over
                record("trouble", harms=[STARTUP], host=host, since=since)
            while data := pipe.read1():
                with self.reading:
                    log.write(data)
