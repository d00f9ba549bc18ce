"""An app whose tasks do what their payload says, under each guarantee, sync and async."""

import asyncio
import contextlib
import ctypes
import os
import resource
import signal
import socket
import subprocess
import time
from typing import Any
from uuid import UUID

import psutil

import surefoot
from tests.support import effects

GUARANTEES = ["at_least_once", "transactional", "at_most_once"]
STYLES = ["sync", "async"]
QUICK_RETRY = surefoot.Retry(attempts=3, delay=0)
UNHURRIED = "sleep:0.06"  # too slow to be claimed ahead, so no stall has it handed back and started out of turn

app = surefoot.App()
_leaked = []


@app.task("echo")
async def echo(ctx: surefoot.AsyncContext, value: Any = None) -> Any:
    return value


@app.task("add")
def add(ctx: surefoot.Context, a: int, b: int = 1) -> int:
    return a + b


@app.task("alert")
def alert(ctx: surefoot.Context, job_id: UUID) -> str:
    return f"{job_id} {app.get(job_id).info().state} {ctx.tenant}"


def act(action, label):
    """One blocking action of a script."""
    match action.split(":"):
        case ["ok"]:
            pass
        case ["gate", *name]:
            effects.pass_gate(*name)
        case ["deaf_gate", *name]:
            with contextlib.suppress(surefoot.Interrupted):
                effects.pass_gate(*name)
            effects.pass_gate(*name)
        case ["sleep" | "block", seconds]:
            time.sleep(float(seconds))
        case ["compute", seconds]:
            done = time.thread_time() + float(seconds)
            while time.thread_time() < done:
                pass
        case ["leak", mebibytes]:
            effects.record("leak", resident=psutil.Process().memory_info().rss)
            _leaked.append(b"x" * (int(mebibytes) << 20))
        case ["hold_gil", seconds]:
            ctypes.PyDLL(None).sleep(int(seconds))
        case ["silent_socket"]:
            ours, _theirs = socket.socketpair()
            ours.recv(1)
        case ["spawn", *detached]:
            child = subprocess.Popen(["sleep", "600"], start_new_session=bool(detached))
            effects.record("spawn", label=label, child=child.pid)
        case ["run", seconds]:
            subprocess.run(["sleep", seconds])
        case ["raise"]:
            raise ValueError(f"secret error of {label}")
        case ["fail"]:
            raise surefoot.Fail("refused", f"secret refusal of {label}")
        case ["busy"]:
            raise surefoot.Retryable("busy")
        case ["doubt"]:
            raise surefoot.Uncertain("no_answer")
        case ["snooze", seconds]:
            raise surefoot.Snooze(float(seconds))
        case ["kill"]:
            os.kill(os.getpid(), signal.SIGKILL)
        case ["segfault"]:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)
        case ["exit"]:
            os._exit(0)
        case _:
            raise NotImplementedError(action)


async def aact(action, label):
    match action.split(":"):
        case ["gate", *name]:
            await effects.apass_gate(*name)
        case ["sleep", seconds]:
            await asyncio.sleep(float(seconds))
        case ["stray_task"]:
            try:
                await asyncio.wait([asyncio.create_task(effects.apass_gate())])
            except asyncio.CancelledError:
                effects.record("told to stop", label=label)
                raise
        case ["async_spawn"]:
            child = await asyncio.create_subprocess_exec("sleep", "600")
            effects.record("spawn", label=label, child=child.pid)
        case ["doubt_if_stopped"]:
            try:
                await effects.apass_gate()
            except asyncio.CancelledError:
                raise surefoot.Uncertain("maybe") from None
        case ["thread", seconds]:
            await asyncio.to_thread(time.sleep, float(seconds))
        case _:
            act(action, label)


def begin(ctx, script, label):
    """This run's actions. A script is one run's actions separated by spaces; `|` starts those of later runs."""
    effects.record("start", label=label, attempt=ctx.attempt, id=str(ctx.id), tenant=ctx.tenant)
    runs = script.split("|")
    return runs[min(ctx.attempt, len(runs)) - 1].split()


def declare(name, style="sync", on=app, **options):
    """A scripted task. A transactional one first writes its label and attempt to the table `ledger`."""
    writes = options.get("guarantee") == "transactional"
    if options.get("guarantee") != "at_most_once":
        options.setdefault("retry", QUICK_RETRY)

    def run(ctx, script: str = "ok", label: str = "job") -> int:
        if writes:
            ctx.conn.execute("insert into ledger values (%s, %s)", [label, ctx.attempt])
        for action in begin(ctx, script, label):
            act(action, label)
        effects.record("end", label=label, attempt=ctx.attempt)
        return ctx.attempt

    async def arun(ctx, script: str = "ok", label: str = "job") -> int:
        if writes:
            await ctx.conn.execute("insert into ledger values (%s, %s)", [label, ctx.attempt])
        for action in begin(ctx, script, label):
            await aact(action, label)
        effects.record("end", label=label, attempt=ctx.attempt)
        return ctx.attempt

    return on.task(name, **options)(run if style == "sync" else arun)


def _each(name, **options):
    return {(g, s): declare(f"{name}.{g}.{s}", s, guarantee=g, **options) for g in GUARANTEES for s in STYLES}


scripted = _each("scripted")
hasty = _each("hasty", timeout=1)
plain, aplain = scripted["at_least_once", "sync"], scripted["at_least_once", "async"]
single_try = declare("single_try", retry=surefoot.Retry(attempts=1))
hasty_single_try = declare("hasty_single_try", retry=surefoot.Retry(attempts=1), timeout=1)
patient = declare("patient", "async", retry=surefoot.Retry(attempts=3, delay=100, factor=3))
alone = declare("alone", isolated=True)
at_most_once_in_company = declare("at_most_once_in_company", "async", guarantee="at_most_once", isolated=False)
watched = declare("watched", on_failure=alert)
urgent = declare("urgent", "async", queue="mail", priority=5)


def create_ledger(site):
    site.sql("create table ledger (label text, attempt integer)")


def ledger(site):
    return site.sql("select * from ledger order by 1, 2")
