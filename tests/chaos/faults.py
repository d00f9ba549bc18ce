"""What goes wrong. Each fault undoes itself, and says whether it found anything to hit."""

import contextlib
import signal
import threading
import time
from collections import Counter

import psutil

from tests.support.effects import record

# A claim, a report, a commit, a `once` marker, a family, and any prepared statement.
_REQUESTS = [b'"depth"', b'"ending"', b"commit\0", b"the one call", b"family", b"_pg3_"]
WEIGHTS = {
    "kill runner": 8,
    "freeze runner": 6,
    "kill supervisor": 2,
    "freeze supervisor": 5,
    "kill host": 2,
    "freeze host": 6,
    "restart worker": 1,
    "cut": 16,
    "drop answer": 18,
    "blackhole": 7,
    "crash database": 4,
    "promote replica": 2,
}


class Faults:
    def __init__(self, cluster, hosts, producers_proxy):
        self.injected = Counter()
        self._cluster = cluster
        self._hosts = hosts
        self._proxies = [producers_proxy, *(host.proxy for host in hosts)]
        self._database_trouble = threading.Lock()
        self._producers_trouble = threading.Lock()

    def inject(self, kind, rng):
        if getattr(self, kind.replace(" ", "_"))(rng):
            self.injected[kind] += 1
            record("fault", kind=kind)

    def kill_runner(self, rng):
        runners = [runner for host in self._hosts if host.is_serving for runner in host.runners()]
        return bool(runners) and _send(rng.choice(runners), signal.SIGKILL)

    def freeze_runner(self, rng):
        with self._spare_host(rng) as host:
            if host and (runners := host.runners()) and _send(runner := rng.choice(runners), signal.SIGSTOP):
                time.sleep(rng.uniform(0.2, 2))
                _send(runner, signal.SIGCONT)
                return True
        return False

    def kill_supervisor(self, rng):
        return self._replace_worker(rng, lambda worker: worker.signal(signal.SIGKILL))

    def kill_host(self, rng):
        return self._replace_worker(rng, lambda worker: worker.kill())

    def restart_worker(self, rng):
        return self._replace_worker(rng, lambda worker: worker.signal(signal.SIGTERM))

    def freeze_supervisor(self, rng):
        return self._freeze(rng, lambda worker: worker.signal)

    def freeze_host(self, rng):
        return self._freeze(rng, lambda worker: worker.signal_all)

    def cut(self, rng):
        return rng.choice(self._proxies).cut()

    def drop_answer(self, rng):
        index = rng.randrange(len(self._proxies))
        request = rng.choice(_REQUESTS if index else [b"commit\0", b'"order"'])
        return self._proxies[index].drop_answer(request).wait(3)

    def blackhole(self, rng):
        if rng.random() < 0.2:
            with _if_free(self._producers_trouble) as free:
                return free and _silence(self._proxies[0], rng.uniform(0.5, 2))
        with self._spare_host(rng) as host:
            if host:
                with _outage(host.name):
                    return _silence(host.proxy, _around_the_lease(host, rng))
        return False

    def crash_database(self, rng):
        with _if_free(self._database_trouble) as free:
            if free:
                with _outage(None):
                    self._cluster.crash()
            return free

    def promote_replica(self, rng):
        with _if_free(self._database_trouble) as free:
            if free:
                with _outage(None):
                    self._cluster.promote()
                self._cluster.add_replica()
            return free

    def _freeze(self, rng, sender):
        with self._spare_host(rng) as host:
            if host:
                send = sender(host.worker)
                with _outage(host.name, frozen=True):
                    send(signal.SIGSTOP)
                    time.sleep(_around_the_lease(host, rng))
                    send(signal.SIGCONT)
            return bool(host)

    def _replace_worker(self, rng, end):
        with self._spare_host(rng) as host:
            if host:
                end(host.worker)
                host.worker.wait(60)
                host.start()
            return bool(host)

    @contextlib.contextmanager
    def _spare_host(self, rng):
        """One whose worker has started to serve, and no other lasting fault, or None."""
        for host in rng.sample(self._hosts, len(self._hosts)):
            with _if_free(host.trouble) as free:
                if free and host.is_serving:
                    yield host
                    return
        yield None


def _around_the_lease(host, rng):
    return rng.uniform(0.5, 2.5) * host.lease


def _silence(proxy, seconds):
    hit = proxy.blackhole()
    time.sleep(seconds)
    proxy.heal()
    proxy.cut()
    return hit


@contextlib.contextmanager
def _outage(worker, frozen=False):
    """Note for how long a worker was frozen or cut off, or with None, the database was down."""
    since = time.monotonic()
    yield
    record("outage", worker=worker, since=since, frozen=frozen)


@contextlib.contextmanager
def _if_free(lock):
    free = lock.acquire(blocking=False)
    try:
        yield free
    finally:
        if free:
            lock.release()


def _send(process, number):
    with contextlib.suppress(psutil.NoSuchProcess):
        process.send_signal(number)
        return True
    return False
