"""A job suspends when every branch waits on a durable call, and only then."""

import asyncio
import concurrent.futures
import contextlib
import socket
import sys
import threading
import time

import anyio
import pytest

import surefoot
from surefoot._run.steps import order

A_WHILE = 0.05


async def on_a_socket():
    ours, theirs = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=ours)
    threading.Timer(A_WHILE, theirs.close).start()
    await reader.read()
    writer.close()


async def on_a_process():
    process = await asyncio.create_subprocess_exec(sys.executable, "-SIc", "")
    await process.wait()


async def on_an_event_that_a_timer_sets():
    event = asyncio.Event()
    asyncio.get_running_loop().call_later(A_WHILE, event.set)
    await event.wait()


async def on_a_queue_that_a_thread_fills():
    items, loop = asyncio.Queue(), asyncio.get_running_loop()
    threading.Timer(A_WHILE, lambda: loop.call_soon_threadsafe(items.put_nowait, 1)).start()
    await items.get()


async def on_the_loop():
    for _ in range(1000):
        await asyncio.sleep(0)


async def on_a_timeout():
    never = asyncio.get_running_loop().create_future()
    await asyncio.wait([never], timeout=A_WHILE)


async def on_a_queue_until_a_timeout():
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(asyncio.Queue().get(), A_WHILE)


async def on_a_future_until_a_timeout():
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(A_WHILE):
            await asyncio.get_running_loop().create_future()


async def on_a_task_until_a_timeout():
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(A_WHILE):
            await asyncio.gather(asyncio.Event().wait())


async def on_an_event_until_anyio_moves_on():
    with anyio.move_on_after(A_WHILE):
        await anyio.Event().wait()


OUTSIDE = [
    lambda: asyncio.sleep(A_WHILE),
    lambda: asyncio.gather(asyncio.to_thread(time.sleep, A_WHILE)),
    on_a_socket,
    on_a_process,
    on_an_event_that_a_timer_sets,
    on_a_queue_that_a_thread_fills,
    on_the_loop,
    on_a_timeout,
    on_a_queue_until_a_timeout,
    on_a_future_until_a_timeout,
    on_a_task_until_a_timeout,
    on_an_event_until_anyio_moves_on,
]


def test_a_branch_beside_a_wait_goes_on_whatever_it_awaits(app, queue):
    @app.task("ask")
    async def ask(ctx):
        async def answer():
            for wait in OUTSIDE:
                await wait()
            await ctx.step("send", app.get(ctx.id).asignal, "answer", 42)

        return await asyncio.gather(ctx.wait_for("answer"), answer())

    ask.enqueue()
    assert [run.job.result for run in queue.drain(raise_errors=True)] == [[42, None]]


def test_a_wait_ends_in_the_run_while_another_branch_is_busy(app, queue):
    @app.task("poll")
    async def poll(ctx):
        async def waits():
            await ctx.sleep("nap", A_WHILE)
            await app.get(ctx.id).asignal("go")
            await ctx.wait_for("go")
            await ctx.gather("none", [])
            await ctx.wait_for("never", timeout=A_WHILE)

        waiting = asyncio.create_task(waits())
        while not waiting.done():
            await asyncio.sleep(0.005)
        return type(waiting.exception()).__name__

    poll.enqueue()
    assert [run.job.result for run in queue.drain(raise_errors=True)] == ["WaitTimeout"]


def test_a_job_that_a_background_loop_keeps_from_suspending_says_so(app, queue, monkeypatch, caplog):
    monkeypatch.setattr(order, "_LONG_WAIT", A_WHILE)

    @app.task("beat")
    async def beat(ctx):
        async def loop():
            for _ in range(3000):
                if "cannot suspend" not in caplog.text:
                    await asyncio.sleep(0.01)

        await asyncio.gather(ctx.wait_for("go"), loop())

    beat.enqueue()
    assert queue.drain(raise_errors=True)[0].job.state == "waiting"
    assert caplog.text.count("cannot suspend") == 1


async def in_a_group(call):
    async with asyncio.TaskGroup() as group:
        group.create_task(call)


async def in_wait(call):
    await asyncio.wait([asyncio.create_task(call)])


async def in_as_completed(call):
    for each in asyncio.as_completed([call]):
        await each


async def behind_a_queue(call):
    items = asyncio.Queue()

    async def produce():
        items.put_nowait(await call)

    producer = asyncio.create_task(produce())
    await items.get()
    await producer


async def behind_a_semaphore(call):
    semaphore = asyncio.Semaphore(1)

    async def limited(function):
        async with semaphore:
            await function()

    await asyncio.gather(limited(lambda: call), limited(lambda: asyncio.sleep(0)))


async def in_a_generator(call):
    async def values():
        yield await asyncio.gather(call)

    async for _ in values():
        pass


def under_a_long_timeout(join):
    async def limited(call):
        async with asyncio.timeout(600):
            await join(call)

    return limited


JOINS = [
    *map(under_a_long_timeout, [lambda call: call, asyncio.gather, in_a_group, in_wait, in_as_completed]),
    asyncio.create_task,
    asyncio.shield,
    lambda call: asyncio.gather(asyncio.gather(call), asyncio.sleep(A_WHILE), return_exceptions=True),
    in_a_group,
    in_wait,
    in_as_completed,
    behind_a_queue,
    behind_a_semaphore,
    in_a_generator,
]


def test_a_branch_that_waits_only_for_others_lets_the_job_suspend(app, queue):
    got_past = []

    @app.task("join")
    async def join(ctx, how: int):
        await JOINS[how](ctx.wait_for("go"))
        got_past.append(how)

    handles = [join.enqueue(how) for how in range(len(JOINS))]
    assert [run.job.state for run in queue.drain(raise_errors=True)] == ["waiting"] * len(JOINS)
    assert got_past == []
    for handle in handles:
        handle.signal("go")
    assert [run.job.state for run in queue.drain(raise_errors=True)] == ["succeeded"] * len(JOINS)


def test_what_a_step_or_a_middleware_keeps_going_is_no_branch(app, queue):
    services = []

    def start_service():
        services.append(asyncio.create_task(asyncio.sleep(1000)))

    @app.middleware
    async def heartbeat(ctx):
        start_service()
        try:
            yield
        finally:
            for service in services:
                service.cancel()

    @app.task("work")
    async def work(ctx):
        await ctx.step("connect", start_service)
        await asyncio.gather(ctx.wait_for("go"))

    work.enqueue()
    assert [run.job.state for run in queue.drain(raise_errors=True)] == ["waiting"]


@pytest.mark.parametrize("waiter", ["trunk", "thread"])
def test_a_thread_beside_a_wait_goes_on(app, queue, waiter):
    @app.task("ask")
    def ask(ctx):
        def answer():
            time.sleep(A_WHILE)
            ctx.step("send", app.get(ctx.id).signal, "answer", 42)

        def wait():
            return ctx.wait_for("answer"), ctx.wait_for("more")

        with concurrent.futures.ThreadPoolExecutor() as pool:
            pool.submit(answer)
            return wait() if waiter == "trunk" else pool.submit(wait).result()

    handle = ask.enqueue()
    assert [run.job.state for run in queue.drain(raise_errors=True)] == ["waiting"]
    handle.signal("more", 1)
    queue.drain(raise_errors=True)
    assert handle.result(0) == [42, 1]


def test_an_uncaught_timeout_or_failed_child_fails_the_job_at_once(app, queue):
    @app.task("child")
    def child(ctx):
        raise surefoot.Fail("broken")

    app.task("timeout")(lambda ctx: ctx.wait_for("never", timeout=0))
    app.task("parent")(lambda ctx: ctx.gather("all", [child.job()]))

    @app.task("grouped")
    async def grouped(ctx):
        await in_a_group(ctx.wait_for("never", timeout=0))

    failed = child.enqueue()
    queue.drain()
    app.task("reader")(lambda ctx: failed.result(0))  # this one is on no record, and may pass

    handles = [app.enqueue(kind) for kind in ("timeout", "parent", "grouped", "reader")]
    queue.drain()
    assert [(handle.info().state, handle.info().error_code) for handle in handles] == [
        ("failed", "wait_timeout"),
        ("failed", "child_failed"),
        ("failed", "wait_timeout"),
        ("queued", "error"),
    ]
    assert "no signal 'never'" in handles[0].info().error


served = surefoot.App()


@served.task("everything")
async def everything(ctx, how: int):
    async def other_work():
        if ctx.attempt == 1:
            await OUTSIDE[how % len(OUTSIDE)]()
        await ctx.step("after", str)

    await asyncio.gather(JOINS[how](ctx.wait_for("go")), other_work())


def test_the_same_holds_in_a_worker(site):
    handles = [everything.enqueue(how) for how in range(len(JOINS))]
    site.worker(app=f"{__name__}:served")
    site.await_states(waiting=len(handles))
    assert site.value("select count(*) from surefoot.step where name = 'after'") == len(handles)
    for handle in handles:
        handle.signal("go")
    site.await_states(succeeded=len(handles))
