"""Tasks that have to be stopped, or that end in unusual ways."""

import asyncio
import contextlib
import gc
import logging
import multiprocessing
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from time import sleep

import anyio
import httpcore

import surefoot
from tests.support import effects

app = surefoot.App()
ONE_TRY = surefoot.Retry(attempts=1)
FORK = multiprocessing.get_context("fork")
local = threading.local()
pools = {}
left_behind = weakref.WeakSet()


@app.lifespan
def lifespan():
    local.value = "the lifespan's"
    yield
    effects.record("left", local=local.value)


@app.middleware
async def passing(ctx):
    yield


@app.task("never", queue="unserved")
def never(ctx):
    pass


def block(ctx, how):
    match how:
        case "computing":
            while True:
                sum(range(100))
        case "sleep":
            sleep(600)
        case "queue":
            queue.Queue().get()
        case "response":
            ours, _theirs = socket.socketpair()
            ours.makefile("rb").readline()
        case "httpx":
            with socket.create_server(("127.0.0.1", 0)) as silent:
                httpcore.request("GET", f"http://127.0.0.1:{silent.getsockname()[1]}")
        case "socket":
            ours, _theirs = socket.socketpair()
            ours.recv(1)
        case "subprocess":
            subprocess.run(["sleep", "600"], capture_output=True)
        case "query":
            ctx.conn.execute("select pg_sleep(600)")
        case "step":
            ctx.step("nap", time.sleep, 600)
        case "steps":
            for number in range(10**6):
                ctx.step(f"step-{number}", int)
        case "result":
            never.using(conn=False).enqueue().result()
        case "enqueueing":
            while True:
                never.enqueue()
        case "logging":
            while True:
                logging.getLogger("tasks").debug("a line")
                time.sleep(0.001)
        case "pool":
            with ThreadPoolExecutor(2) as pool:
                list(pool.map(time.sleep, [600] * 5))


def tidy(ctx, how: str):
    try:
        effects.record("start", how=how)
        block(ctx, how)
    except surefoot.Interrupted:
        time.sleep(0.1)  # for a second exception to land in
        effects.record("tidied", how=how)
        raise


shared = app.task("shared", retry=ONE_TRY)(tidy)
hasty = app.task("hasty", retry=ONE_TRY, timeout=0.5)(tidy)
isolated = app.task("isolated", retry=ONE_TRY, isolated=True)(tidy)
transactional = app.task("transactional", retry=ONE_TRY, guarantee="transactional")(tidy)
isolated_transactional = app.task("isolated_transactional", guarantee="transactional", isolated=True)(tidy)


@app.task("pid", guarantee="transactional")
def pid(ctx) -> int:
    ctx.conn.execute("select 1")
    return os.getpid()


@app.task("signalling", isolated=True, retry=ONE_TRY)
def signalling(ctx) -> list:
    found = [os.getpid(), getattr(local, "value", None), signal.getsignal(signal.SIGALRM) == signal.SIG_DFL]
    rung = threading.Event()
    signal.signal(signal.SIGALRM, lambda *_: rung.set())
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    local.value = asyncio.run(asyncio.sleep(0, "a job's"))
    return [*found, rung.wait(30)]


@app.task("async_signalling", isolated=True, retry=ONE_TRY)
async def async_signalling(ctx) -> int:
    await asyncio.sleep(0.05)
    signal.signal(signal.SIGUSR1, signal.SIG_DFL)
    return os.getpid()


def work():
    effects.record("work")
    effects.pass_gate()


@app.task("warm")
def warm(ctx):
    pools["executor"] = ProcessPoolExecutor(1, FORK)
    pools["executor"].submit(time.sleep, 0).result()
    pools["pool"], pools["threads"] = FORK.Pool(1), ThreadPoolExecutor(1)


@app.task("delegating", retry=ONE_TRY)
def delegating(ctx, to: str):
    match to:
        case "executor":
            pools[to].submit(work).result()
        case "pool":
            pools[to].apply(work)
        case "thread":
            threading.Thread(target=work).start()
            sleep(600)


@app.task("async_delegating", retry=ONE_TRY)
async def async_delegating(ctx, to: str):
    match to:
        case "thread":
            threading.Thread(target=work).start()
        case "idle thread":
            await anyio.to_thread.run_sync(effects.record, "work")
        case _:
            await asyncio.get_running_loop().run_in_executor(pools[to], work)
    await asyncio.sleep(600)


@app.task("terminating", retry=ONE_TRY)
def terminating(ctx) -> list:
    children = []
    for _ in range(20):
        children.append(child := FORK.Process(target=time.sleep, args=[30]))
        child.start()
        child.terminate()
    return [child.join() or child.exitcode for child in children]


def throw(name):
    raise {"exit": SystemExit, "interrupt": KeyboardInterrupt, "generator": GeneratorExit}[name]


@app.task("exiting", retry=ONE_TRY)
async def exiting(ctx, name: str, where: str):
    async def branch():
        await asyncio.sleep(0)
        throw(name)

    match where:
        case "gather":
            await asyncio.gather(branch(), asyncio.sleep(0))
        case "group":
            async with asyncio.TaskGroup() as group:
                group.create_task(branch())
        case "thread":
            await asyncio.to_thread(throw, name)
        case "callback":
            asyncio.get_running_loop().call_soon(sys.exit)
            await asyncio.sleep(0.01)
            raise ValueError


@app.task("neighbour")
async def neighbour(ctx) -> int:
    effects.record("neighbour")
    await effects.apass_gate()
    return ctx.attempt


class Ballast:
    def __init__(self):
        gc.disable()
        left_behind.add(self)


def fail():
    raise ValueError


@app.task("holding", retry=ONE_TRY)
def holding(ctx, how: str):
    _ballast = Ballast()
    match how:
        case "suspends":
            ctx.sleep("nap", 600)
        case "raises":
            fail()
        case "step raises":
            ctx.step("step", fail)
        case "times out":
            ctx.wait_for("signal", timeout=0)
        case "branches":
            with ThreadPoolExecutor() as pool:
                list(pool.map(ctx.sleep, "ab", [600] * 2))


@app.task("async_holding", retry=ONE_TRY)
async def async_holding(ctx, how: str):
    _ballast = Ballast()
    match how:
        case "suspends":
            await ctx.sleep("nap", 600)
        case "raises":
            fail()
        case "step raises":
            await ctx.step("step", fail)
        case "times out":
            await ctx.wait_for("signal", timeout=0)
        case "branches":
            await asyncio.gather(ctx.sleep("a", 600), ctx.sleep("b", 600))


@app.task("count_ballast")
def count_ballast(ctx) -> int:
    return len(left_behind)


@app.task("stubborn", retry=ONE_TRY)
def stubborn(ctx):
    with contextlib.suppress(surefoot.Interrupted):
        effects.record("stubborn")
        sleep(600)
    effects.record("ignored")
    sleep(600)


def pay(label):
    effects.record("pay", label=label)
    effects.pass_gate()
    return label


async def apay(label):
    effects.record("pay", label=label)
    await effects.apass_gate()
    return label


@app.task("paying", retry=ONE_TRY)
def paying(ctx, label: str, gate: str | None = None) -> list:
    ctx.step("prepare", effects.record, "prepare", label=label)
    if gate:
        effects.pass_gate(gate)
    with contextlib.suppress(Exception):
        return [ctx.step("outer", lambda: ctx.once("pay", pay, label)), ctx.attempt]


@app.task("async_paying", retry=ONE_TRY)
async def async_paying(ctx, label: str) -> list:
    async def prepare():
        effects.record("prepare", label=label)
        await asyncio.sleep(0.2)

    async with asyncio.TaskGroup() as group:
        group.create_task(ctx.step("prepare", prepare))
        paid = group.create_task(ctx.once("pay", apay, label))
    return [paid.result(), ctx.attempt]


@app.task("paying_in_company", guarantee="at_most_once", isolated=False)
async def paying_in_company(ctx, label: str) -> list:
    return [await apay(label), ctx.attempt]
