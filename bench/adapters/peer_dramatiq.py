"""Dramatiq on Redis."""

import dramatiq
import redis
from dramatiq.brokers.redis import RedisBroker

from protocol import record, settings

SETTINGS = settings(processes=2, threads=16, worker_timeout=1000)
META = {  # for the Redis backend, `stored` and `done` are Lua
    "package": "dramatiq",
    "backend": "redis",
    "n": 15_000,
    "history": "none",
    "guarantee": "at least once; a dead worker's jobs are requeued after its heartbeat times out",
    "stored": "return redis.call('hlen', 'dramatiq:default.msgs')",
    "done": "return {n} - redis.call('hlen', 'dramatiq:default.msgs') - redis.call('hlen', 'dramatiq:default.XQ.msgs')",
}


def connect(url):
    broker = RedisBroker(client=redis.Redis.from_url(url, protocol=2))
    dramatiq.set_broker(broker)

    @dramatiq.actor(broker=broker)
    def noop(payload):  # sync: its async actors also take a thread each, plus a hop to a loop
        record(payload["i"], payload["t"])

    return broker, noop


async def install(url):
    pass


async def producer(url):
    _, noop = connect(url)

    async def one(payload):
        noop.send(payload)

    async def many(payloads):  # no bulk call
        for payload in payloads:
            noop.send(payload)

    return one, many


async def work(url):
    broker, _ = connect(url)
    broker.emit_after("process_boot")
    dramatiq.Worker(broker, worker_threads=SETTINGS["threads"], worker_timeout=SETTINGS["worker_timeout"]).start()
