"""What goes wrong. Each fault undoes itself, and says whether it found anything to hit.

Each also records the harm that it may do, to which host and for how long. The checker excuses nothing else.
"""

import contextlib
import signal
import threading
import time

import psutil

from tests.chaos.timeline import CONNECTION, FROZEN, HISTORY, LEASE, PROCESS, SHUTDOWN, STORAGE
from tests.support.effects import record
from tests.support.waiting import until

# A claim, a report, a commit, a `once` marker, a family, a stream, and any prepared statement.
_REQUESTS = [b'"depth"', b'"ending"', b"commit\0", b"the one call", b"family", b"opening", b"_pg3_"]
_CUT_OFF = CONNECTION, LEASE
WEIGHTS = {
    "kill runner": 10,
    "freeze runner": 8,
    "kill supervisor": 2,
    "freeze supervisor": 5,
    "kill container": 2,
    "kill host": 2,
    "freeze host": 6,
    "restart worker": 1,
    "rolling deploy": 1,
    "stall log reader": 5,
    "full disk": 4,
    "cut": 18,
    "drop answer": 20,
    "blackhole": 7,
    "long transaction": 4,
    "too many connections": 2,
    "statement timeout": 3,
    "read only": 2,
    "crash database": 2,
    "promote replica": 1,
    "restore backup": 1,
}


class Faults:
    def __init__(self, cluster, hosts, producers, disk):
        self._cluster = cluster
        self._hosts = hosts
        self._producers = producers
        self._disk = disk
        self._doors = [producers.door, *(host.door for host in hosts)]
        self._database_trouble = threading.Lock()
        self._producers_trouble = threading.Lock()
        self._disk_trouble = threading.Lock()
        self._deploying = threading.Lock()

    def inject(self, kind, rng):
        if getattr(self, kind.replace(" ", "_"))(rng):
            record("fault", kind=kind)

    def kill_runner(self, rng):
        host = rng.choice(self._hosts)
        if not (host.is_serving and (runners := host.runners())):
            return False
        with _trouble(host.name, PROCESS):
            return _send(rng.choice(runners), signal.SIGKILL)

    def freeze_runner(self, rng):
        with self._spare_host(rng) as host:
            if host and (runners := host.runners()):
                with _trouble(host.name, SHUTDOWN):  # one that does not answer is replaced
                    _send(runner := rng.choice(runners), signal.SIGSTOP)
                    time.sleep(rng.uniform(0.2, 2))
                    _send(runner, signal.SIGCONT)
                return True
        return False

    def kill_supervisor(self, rng):
        def kill(host):
            host.worker.signal(signal.SIGKILL)
            record("orphaned", worker=host.worker.name)

        return self._replace_worker(rng, kill, LEASE)

    def kill_container(self, rng):
        """Every process dies at once, and the kernel closes their connections."""
        return self._replace_worker(rng, lambda host: host.worker.kill(), LEASE)

    def kill_host(self, rng):
        """The database hears nothing of it, so its transactions stay open."""

        def kill(host):
            host.worker.freeze()
            host.door.blackhole()
            host.worker.kill()
            host.door.heal()

        return self._replace_worker(rng, kill, LEASE)

    def restart_worker(self, rng):
        return self._replace_worker(rng, lambda host: host.worker.signal(signal.SIGTERM), SHUTDOWN)

    def rolling_deploy(self, rng):
        """On one host after another, a new release starts beside the old one, which is then told to stop."""
        with _if_free(self._deploying) as free:
            if free:
                release = self._hosts[0].release + 1
                self._producers.order_by_name(f"new in {release}")
                for host in self._hosts:
                    with host.trouble:
                        _upgrade(host, release)
            return free

    def freeze_supervisor(self, rng):
        return self._freeze(rng, lambda worker: worker.signal(signal.SIGSTOP), *_CUT_OFF)

    def freeze_host(self, rng):
        return self._freeze(rng, lambda worker: worker.freeze(), FROZEN, *_CUT_OFF)

    def stall_log_reader(self, rng):
        with self._spare_host(rng) as host:
            if host:
                with host.worker.reading:
                    time.sleep(_around_the_lease(host, rng))
            return bool(host)

    def full_disk(self, rng):
        with _if_free(self._disk_trouble) as free:
            if free:
                with _trouble(None, STORAGE), self._disk.full():
                    time.sleep(rng.uniform(0.5, 3))
            return free

    def cut(self, rng):
        door = rng.choice(self._doors)
        with _trouble(door.role, *_CUT_OFF):
            return door.cut()

    def drop_answer(self, rng):
        door = rng.choice(self._doors)
        request = rng.choice([b"commit\0", b'"order"'] if door is self._producers.door else _REQUESTS)
        with _trouble(door.role, *_CUT_OFF):
            dropped = door.drop_answer(request)
            dropped.wait(3)
            door.disarm(dropped)
        return dropped.is_set()

    def blackhole(self, rng):
        if rng.random() < 0.2:
            with _if_free(self._producers_trouble) as free:
                if free:
                    with _silenced(self._producers.door):
                        time.sleep(rng.uniform(0.5, 2))
                return free
        with self._spare_host(rng) as host:
            if host:
                with _trouble(host.name, *_CUT_OFF), host.network.unplugged() if host.network else _silenced(host.door):
                    time.sleep(_around_the_lease(host, rng))
            return bool(host)

    def long_transaction(self, rng):
        return self._producers.order_slowly(rng, rng.uniform(1, 3) * self._hosts[0].lease)

    def too_many_connections(self, rng):
        with self._database() as free:
            if free:
                with _trouble(None, *_CUT_OFF):
                    self._cluster.run(f"alter database postgres connection limit {rng.randint(5, 25)}")
                    rng.choice(self._doors).cut()
                    time.sleep(rng.uniform(0.5, 3))
                    self._cluster.run("alter database postgres connection limit -1")
            return free

    def statement_timeout(self, rng):
        """So short that any statement may meet it. A role's settings reach only its new sessions."""
        door = rng.choice(self._doors)
        with self._database() as free:
            if free:
                with _trouble(door.role, *_CUT_OFF):
                    self._cluster.run(f"alter role {door.role} set statement_timeout = {rng.choice([3, 10, 30])}")
                    door.cut()
                    time.sleep(rng.uniform(0.5, 3))
                    self._cluster.run(f"alter role {door.role} reset statement_timeout")
                    door.cut()
            return free

    def read_only(self, rng):
        """As a managed host does when its disk is nearly full."""
        with self._database() as free:
            if free:
                with _trouble(None, *_CUT_OFF):
                    self._cluster.configure("default_transaction_read_only", "on")
                    time.sleep(rng.uniform(0.5, 3))
                    self._cluster.configure("default_transaction_read_only", "off")
            return free

    def crash_database(self, rng):
        with self._database() as free:
            if free:
                with _trouble(None, *_CUT_OFF):
                    self._cluster.crash()
            return free

    def promote_replica(self, rng):
        with self._database() as free:
            if free:
                with _trouble(None, HISTORY, *_CUT_OFF):
                    self._cluster.promote()
                self._cluster.add_replica()
            return free

    def restore_backup(self, rng):
        with self._database() as free:
            if free:
                since = time.monotonic()
                backup = self._cluster.back_up()
                time.sleep(rng.uniform(0.5, 2))
                with _trouble(None, HISTORY, *_CUT_OFF):
                    self._cluster.restore(backup)
                record("restore", since=since)
                self._cluster.add_replica()
        if free:
            self._producers.repeat_requests(since)
        return free

    def _freeze(self, rng, stop, *harms):
        with self._spare_host(rng) as host:
            if host:
                with _trouble(host.name, *harms):
                    stop(host.worker)
                    time.sleep(_around_the_lease(host, rng))
                    host.worker.thaw()
            return bool(host)

    def _replace_worker(self, rng, end, harm):
        with self._spare_host(rng) as host:
            if host:
                with _trouble(host.name, harm):
                    end(host)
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

    def _database(self):
        return _if_free(self._database_trouble, patience=3)


def _upgrade(host, release):
    until(lambda: host.restart_if_ended() or host.is_serving, 120, "the old release did not start")
    old, host.release = host.worker, release
    host.start()
    until(lambda: host.restart_if_ended() or host.is_serving, 120, "the new release did not start")
    with _trouble(host.name, SHUTDOWN):
        old.stop()


def _around_the_lease(host, rng):
    return rng.uniform(0.5, 2.5) * host.lease


@contextlib.contextmanager
def _silenced(door):
    door.blackhole()
    yield
    door.heal()
    door.cut()


@contextlib.contextmanager
def _trouble(host, *harms):
    """With None, it hits every host."""
    since = time.monotonic()
    yield
    record("trouble", harms=harms, host=host, since=since)


@contextlib.contextmanager
def _if_free(lock, patience=0):
    free = lock.acquire(timeout=patience)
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
