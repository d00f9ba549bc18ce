"""Producers. Each request is an *order*, and the record says what its producer was told."""

import asyncio
import contextlib
import itertools
import math
import threading
import time
from dataclasses import dataclass

import psycopg

import surefoot
from tests.chaos import tasks
from tests.support.effects import record

UNREACHABLE = (
    surefoot.DatabaseUnavailable,
    surefoot.ConfigurationError,  # a statement's timeout
    psycopg.OperationalError,
    psycopg.errors.ReadOnlySqlTransaction,
)
_MISHAPS = ["work"] * 20 + ["stumble"] * 3 + ["snooze", "refuse", "garble"]
_TENANTS = [None, "north", "south"]
_LOCKS = "abcdefgh"
_numbers = itertools.count(1)


@dataclass
class _Request:
    send: object
    answered_at: float = math.inf


class Producers:
    """What all producers share."""

    def __init__(self, door, readers):
        self.door = door
        self.readers = readers
        self.singles = 0  # roughly, since threads race for it
        self._requests = []
        self._last = {}
        self._turns = threading.Lock()

    def is_time_for(self, what, every):
        """For what must not become more frequent with the rate of jobs."""
        with self._turns:
            if is_time := time.monotonic() > self._last.get(what, 0) + every:
                self._last[what] = time.monotonic()
            return is_time

    def request(self, send):
        """Insist on something without which a job or a schedule would never end."""
        self._requests.append(request := _Request(send))
        with contextlib.suppress(surefoot.JobNotFound):  # after a restore
            insist(send)
        request.answered_at = time.monotonic()

    def repeat_requests(self, since):
        for request in [request for request in self._requests if request.answered_at > since]:
            self.request(request.send)

    def order_by_name(self, kind):
        number, since = next(_numbers), time.monotonic()
        handle = insist(lambda: tasks.app.enqueue(kind, {"order": number}, key=f"order {number}"))
        record("order", order=number, since=since, fate="committed", jobs=[str(handle.id)], single=True, keyed=True)

    def order_slowly(self, rng, seconds):
        """In a transaction that stays open, with its snapshot. Gives whether it lasted."""
        with contextlib.closing(Producer(self, rng, "slow")) as producer:
            return producer.order_slowly(seconds)


class Producer:
    def __init__(self, shared, rng, name):
        self._shared = shared
        self._rng = rng
        self._name = name
        self._conn = None
        self._loop = asyncio.Runner()
        self._schedule = None
        self._menu = {
            self._plain: 12,
            self._transactional: 8,
            self._unrepeatable: 5,
            self._locked: 8,
            self._limited: 3,
            self._rated: 1,
            self._spending: 1,
            self._delayed: 4,
            self._coalesced: 3,
            self._doomed: 1,
            self._keyed: 2,
            self._saga: 1,
            self._cancelled: 1,
            self._batched: 12,
            self._streamed: 3,
            self._raced: 2,
            self._filed: 1,
            self._scheduled: 1,
        }

    def close(self):
        self._loop.close()
        if self._conn:
            self._conn.close()

    def order_bulk(self, count):
        [task] = self._rng.choices([tasks.bulk, tasks.bulk_sync, tasks.fleeting], [8, 1, 1])
        number = next(_numbers)
        self._place(number, [task.using(tenant=self._tenant()).job(number)] * count)

    def order_something(self):
        self._rng.choices(list(self._menu), self._menu.values())[0]()

    def order_slowly(self, seconds):
        call = tasks.coroutine.using(lock=self._rng.choice(_LOCKS))
        way = self._rng.choice(["commit", "roll back"])
        began = time.monotonic()
        self._order(call, way=way, open_for=seconds)
        return time.monotonic() - began >= seconds

    def _plain(self):
        rng = self._rng
        task = rng.choice([tasks.sync, tasks.coroutine, tasks.secret])
        expires = None if task is tasks.secret else rng.choice([None, 0.5])
        call = task.using(tenant=rng.choice(_TENANTS[1:]), priority=rng.choice([None, 1]), expires=expires)
        self._order(call.using(meta={"note": tasks.PRIVATE}), self._act("crash", every=5), expires=expires)

    def _transactional(self):
        task = self._rng.choice([tasks.book, tasks.abook, tasks.abook])
        self._order(task.using(tenant=self._tenant()), self._act("stall"))

    def _unrepeatable(self):
        [task] = self._rng.choices([tasks.pay_alone, tasks.pay_shared, tasks.charge], [1, 6, 3])
        self._order(task, self._rng.choice(["work"] * (2 if task is tasks.charge else 6) + ["stumble", "snooze"]))

    def _locked(self):
        rng = self._rng
        options = {"lock": rng.choice(_LOCKS), "tenant": self._tenant()}
        calls = [task.using(**options) for task in rng.choices([tasks.sync, tasks.coroutine, tasks.abook], k=2)]
        if rng.random() < 0.1:
            number = next(_numbers)
            self._place(number, [call.job(number, self._act("stall")) for call in calls])
        else:
            for call in calls:
                self._order(call, self._act("stall"))

    def _limited(self):
        call = tasks.limited.using(tenant=self._tenant())
        for _ in range(tasks.CONCURRENCY + 1):
            self._order(call, self._act("stall"))

    def _rated(self):
        for _ in range((tasks.RATE + 2) * self._shared.is_time_for("rated", 3)):
            self._order(tasks.rated)

    def _spending(self):
        for _ in range(12 * self._shared.is_time_for("spending", 8)):
            self._order(tasks.spend, self._rng.choice(_MISHAPS))

    def _delayed(self):
        delay = self._rng.uniform(0.2, 3)
        self._order(tasks.coroutine.using(delay=delay), not_before=time.monotonic() + delay)

    def _coalesced(self):
        name = self._name  # its own, so that a later order has a higher number
        call = tasks.coroutine.using(coalesce=name, lock=name, delay=self._rng.choice([None, 0.5]))
        self._order(call, coalesced=True)

    def _doomed(self):
        self._order(tasks.doomed, self._rng.choice(["refuse", "break", "hang"]))

    def _keyed(self):
        number = next(_numbers)
        for _ in range(2):
            self._insist_on(number, tasks.abook)

    def _saga(self):
        handle = self._insist_on(number := next(_numbers), tasks.saga.using(tenant=self._tenant()))
        self._linger()
        self._shared.request(lambda: handle.signal("go", number))
        if self._rng.random() < 0.2:
            self._cancel(handle)

    def _cancelled(self):
        call, act = self._rng.choice(
            [
                (tasks.endless, "hang"),
                (tasks.endless.using(delay=3600), "hang"),
                *((task, "work") for task in (tasks.coroutine, tasks.abook, tasks.pay_shared, tasks.charge)),
            ]
        )
        self._cancel(self._insist_on(next(_numbers), call, act))

    def _batched(self):
        rng = self._rng
        [task] = rng.choices([tasks.together, tasks.book_together, tasks.pay_together], [6, 3, 1])
        call = task.using(tenant=self._tenant())
        for _ in range(rng.randint(1, 4)):
            number = next(_numbers)
            act = "work" if task is tasks.pay_together else rng.choice([*_MISHAPS * 2, "spoil"])
            self._place(number, _Single(call, (number, act)))

    def _streamed(self):
        for handle in self._order(tasks.narrate, self._rng.choice(["work"] * 3 + ["stumble"])):
            self._shared.readers.follow(handle)

    def _raced(self):
        self._order(tasks.race)

    def _filed(self):
        self._order(tasks.archive.using(tenant=self._tenant()))

    def _scheduled(self):
        """Each producer has one schedule at a time."""
        if not self._shared.is_time_for("schedule", 1):
            return
        if self._schedule:
            old, old_tenant = self._schedule
            self._shared.request(lambda: tasks.app.unschedule(old, tenant=old_tenant))
            record("unschedule", name=old)
        self._schedule = name, tenant = f"schedule {next(_numbers)}", self._tenant()
        every, since = self._rng.choice([0.5, 1, 2]), time.monotonic()
        insist(lambda: tasks.app.schedule(name, tasks.tick.using(tenant=tenant).job(), every=every))
        record("schedule", name=name, every=every, since=since)

    def _cancel(self, handle):
        self._linger()
        record("cancel", job=str(handle.id))
        self._shared.request(handle.cancel)
        record("cancelled", job=str(handle.id))

    def _linger(self):
        time.sleep(self._rng.uniform(0, 0.2))

    def _tenant(self):
        return self._rng.choice(_TENANTS)

    def _act(self, rare, every=1):
        is_due = self._rng.random() < 0.05 and self._shared.is_time_for(rare, every)
        return rare if is_due else self._rng.choice(_MISHAPS)

    def _insist_on(self, number, call, act="work"):
        """With a key, an order whose answer was lost can be sent again."""
        since = time.monotonic()
        handle = insist(lambda: call.using(key=f"order {number}").enqueue(number, act))
        record("order", order=number, since=since, fate="committed", jobs=[str(handle.id)], single=True, keyed=True)
        return handle

    def _order(self, call, act="work", **details):
        number = next(_numbers)
        return self._place(number, _Single(call, number, act), **details)

    def _place(self, number, jobs, way=None, open_for=0, **details):
        """Gives the handles if they are known to have committed."""
        way = way or self._rng.choices(["sync", "async", "commit", "roll back"], [12, 2, 5, 1])[0]
        is_single = isinstance(jobs, _Single)
        jobs = jobs if is_single else _Many(jobs)
        handles, fate, since = [], "unknown", time.monotonic()
        with contextlib.suppress(*UNREACHABLE):
            if way == "sync":
                handles, fate = jobs.enqueue(), "committed"
            elif way == "async":
                handles, fate = self._loop.run(jobs.aenqueue()), "committed"
            else:
                fate = "rolled back"
                with self._connection().transaction(force_rollback=way == "roll back"):
                    if open_for:
                        self._conn.execute("set transaction isolation level repeatable read")
                    self._conn.execute("insert into chaos.purchase values (%s)", [number])
                    handles = jobs.enqueue(self._conn)
                    time.sleep(open_for or self._rng.uniform(0, 0.02))
                    fate = "as its purchase" if way == "commit" else fate
                    details["committing"] = time.monotonic()
                fate = "committed" if way == "commit" and not self._conn.closed else fate
        ids = [str(handle.id) for handle in handles]
        record("order", order=number, since=since, fate=fate, jobs=ids, single=is_single, **details)
        self._shared.singles += is_single and fate == "committed"
        if not handles:
            time.sleep(0.05)
        return handles if fate == "committed" else []

    def _connection(self):
        if self._conn is None or self._conn.closed:
            self._conn = psycopg.connect(self._shared.door.address, autocommit=True)
        return self._conn


class _Single:
    def __init__(self, call, *arguments):
        self._call = call
        self._arguments = arguments

    def enqueue(self, conn=None):
        return [(self._call.using(conn=conn) if conn else self._call).enqueue(*self._arguments)]

    async def aenqueue(self):
        return [await self._call.aenqueue(*self._arguments)]


class _Many:
    def __init__(self, jobs):
        self._jobs = jobs

    def enqueue(self, conn=None):
        return tasks.app.enqueue_many(self._jobs, conn=conn)

    async def aenqueue(self):
        return await tasks.app.aenqueue_many(self._jobs)


def insist(call):
    deadline = time.monotonic() + 120
    while True:
        try:
            return call()
        except UNREACHABLE:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)
