"""Celery on Redis, run by its own command, with what its optimizing guide advises for short tasks.

Jobs that compute get its default worker instead: a process for each core.
"""

import sys

from celery import Celery, signals

from protocol import SHAPE, URL, compute, record, settings, wait_at_gate

SETTINGS = settings(processes=2, prefork=0, concurrency=1, prefetch=128, acks_late=1)
META = {  # for Redis, `stored` and `done` are Lua
    "package": "celery",
    "backend": "redis",
    "n": 6_000,
    "features": ["compute"],
    "history": "none (no result backend)",
    "guarantee": "at least once with late acks; a dead worker's jobs wait for the visibility timeout (1 hour)",
    "stored": "return redis.call('llen', 'celery')",
    "done": "return {n} - redis.call('llen', 'celery') - redis.call('hlen', 'unacked')",
}

TUNED = SHAPE.task != "compute"

app = Celery(broker=URL)
app.conf.worker_redirect_stdouts = False  # the driver listens there
if TUNED:
    app.conf.update(
        task_acks_late=bool(SETTINGS["acks_late"]),
        task_ignore_result=True,
        worker_disable_rate_limits=True,
        worker_enable_remote_control=False,
        worker_prefetch_multiplier=SETTINGS["prefetch"],
    )


@app.task(name="noop")
def noop(i, t, pad):
    record(i, t)


@app.task(name="compute")
def computing(i, t, pad):
    compute()
    record(i, t)


@signals.worker_ready.connect
def hold_until_go(**_):
    wait_at_gate()


async def install(url):
    pass


async def producer(url):
    sender = app.producer_pool.acquire()

    async def one(payload):
        app.tasks[SHAPE.task].apply_async(kwargs=payload, producer=sender)

    async def many(payloads):  # no bulk call
        for payload in payloads:
            await one(payload)

    return one, many


def worker_command():
    pool = "prefork" if SETTINGS["prefork"] else "solo"
    chatter = "--without-gossip --without-mingle --without-heartbeat"
    flags = f"--pool {pool} --concurrency {SETTINGS['concurrency']} --loglevel WARNING {chatter}" if TUNED else ""
    return [sys.executable, *f"-m celery --app peer_celery worker {flags}".split()]
