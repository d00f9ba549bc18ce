import asyncio
import threading
import time

import surefoot

APP = "tests.retries.tasks:app"

app = surefoot.App()


@app.task("nap", timeout=0.3, retry=surefoot.Retry(attempts=3, delay=0, on=KeyError))
async def nap(ctx, seconds: float = 60):
    await asyncio.sleep(seconds)
    return ctx.meta


@app.task("stall", retry=surefoot.Retry(attempts=1))
def stall(ctx):
    ctx.once("move", lambda: ctx.meta)
    time.sleep(60)


@app.task("moving", retry=surefoot.Retry(delay=0))
def moving(ctx):
    if ctx.attempt == 1:
        raise KeyError
    failures = ctx.failures
    return ctx.once("move", lambda: [failures, ctx.is_last_attempt, ctx.meta])


@app.task("tell")
def tell(ctx):
    return ctx.meta


@app.task("send", guarantee="at_most_once")
def send(ctx): ...


_asked = threading.Event()
_consumers = []


@app.task("consume")
def consume(ctx):
    """The first job leaves a thread behind, which enqueues for the second."""
    if _consumers:
        _asked.set()
        _consumers[0].join()
    else:
        _consumers.append(threading.Thread(target=lambda: _asked.wait() and tell.using(key="stray").enqueue()))
        _consumers[0].start()


app.cron("always", "* * * * *", nap.using(timeout=30, meta={"from": "cron"}).job(0))


@app.on_enqueue
def stamp(job):
    if job.meta.get("from") == "cron":
        job.meta["stamped"] = True
