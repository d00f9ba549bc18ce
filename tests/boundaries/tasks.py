"""Tasks that enqueue in every way, and tasks that leave things behind."""

import asyncio
import decimal
import functools
import multiprocessing
import os
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo
from psycopg.rows import dict_row
from psycopg.types.string import TextLoader

import surefoot
from tests.support import effects

ONCE = surefoot.Retry(attempts=1)

app = surefoot.App(task_url=os.environ.get("TEST_TASK_URL"))
shared_threads = ThreadPoolExecutor(1)
local = threading.local()
seen_tasks = weakref.WeakSet()
kept = []


@app.task("leaf")
async def leaf(ctx, text: str = "") -> str:
    return await ctx.step("step", str, text)


def another_app(**options):
    return surefoot.App(make_conninfo(os.environ["SUREFOOT_DATABASE_URL"], application_name="another", **options))


def on_a_thread(call):
    thread = threading.Thread(target=call)
    thread.start()
    thread.join()


BLOCKING_WAYS = {
    "enqueue": lambda text: leaf.enqueue(text),
    "with a key": lambda text: leaf.using(key=str(hash(text))).enqueue(text),
    "many": lambda text: app.enqueue_many([leaf.job(text)]),
    "by name": lambda text: app.enqueue("leaf", {"text": text}),
    "another app": lambda text: another_app().enqueue("leaf", {"text": text}),
}
SYNC_WAYS = BLOCKING_WAYS | {
    "own loop": lambda text: asyncio.run(leaf.aenqueue(text)),
    "thread": lambda text: on_a_thread(lambda: leaf.enqueue(text)),
    "executor": lambda text: shared_threads.submit(leaf.enqueue, text).result(),
}
ASYNC_WAYS = BLOCKING_WAYS | {
    "aenqueue": lambda text: leaf.aenqueue(text),
    "side by side": lambda text: asyncio.gather(*[leaf.using(key=str(hash(text))).aenqueue(text) for _ in range(3)]),
    "another app, awaited": lambda text: another_app().aenqueue("leaf", {"text": text}),
    "to_thread": lambda text: asyncio.to_thread(leaf.enqueue, text),
    "executor": lambda text: asyncio.get_running_loop().run_in_executor(None, leaf.enqueue, text),
    "another loop": lambda text: asyncio.to_thread(asyncio.run, leaf.aenqueue(text)),
}


def spread(ctx, label: str, fails: bool = False) -> None:
    for name, way in SYNC_WAYS.items():
        way(f"{label}: {name}")
    if fails:
        raise surefoot.Fail("undone")


async def aspread(ctx, label: str, fails: bool = False) -> None:
    for name, way in ASYNC_WAYS.items():
        if not isinstance(done := way(f"{label}: {name}"), surefoot.Handle | list):
            await done
    if fails:
        raise surefoot.Fail("undone")


spreaders = {
    (guarantee, fn.__name__): app.task(f"{fn.__name__}.{guarantee}", guarantee=guarantee, retry=ONCE)(fn)
    for guarantee in ("at_least_once", "transactional")
    for fn in (spread, aspread)
}


@app.task("one", guarantee="transactional", retry=ONCE)
def one(ctx, options: dict[str, Any], fails: bool = False, database: str | None = None) -> None:
    (another_app(dbname=database) if database else app).enqueue("leaf", {"text": str(ctx.id)}, **options)
    if fails:
        raise surefoot.Fail("undone")


@app.task("impatient", guarantee="transactional", retry=ONCE)
async def impatient(ctx) -> None:
    query = asyncio.ensure_future(ctx.conn.execute("select pg_sleep(0.05)"))
    await asyncio.sleep(0)
    try:
        leaf.enqueue()
    finally:
        await query


@app.task("forking", guarantee="transactional", retry=ONCE)
def forking(ctx) -> int:
    if (pid := os.fork()) == 0:
        try:
            leaf.enqueue()
        except surefoot.InvalidInput:
            os._exit(7)
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def try_to_enqueue(text, options):
    try:
        leaf.using(**options).enqueue(text)
    except surefoot.InvalidInput as error:
        return str(error)


@functools.cache
def lasting(helper):
    """Gives a function that has the helper enqueue. The first job that needs a helper starts it."""
    if helper == "asyncio task":
        requests = asyncio.Queue()

        async def serve():
            while request := await requests.get():
                request[0].set_result(try_to_enqueue(*request[1:]))

        async def ask(*request):
            await requests.put((answer := asyncio.Future(), *request))
            return await answer

        kept.append(asyncio.create_task(serve()))
        return ask
    pool = ThreadPool(1) if helper == "thread" else multiprocessing.get_context("fork").Pool(1)
    return lambda *request: asyncio.to_thread(pool.apply, try_to_enqueue, request)


@app.task("delegating")
async def delegating(ctx, helper: str, text: str, options: dict[str, Any]) -> str | None:
    return await lasting(helper)(text, options)


@app.task("forgetting")
def forgetting(ctx, gate: str) -> None:
    def later():
        effects.pass_gate(gate)
        leaf.enqueue(f"{gate}: call")

    shared_threads.submit(later).add_done_callback(lambda _: leaf.enqueue(f"{gate}: callback"))


@app.task("family", keep_content=3600)
async def family(ctx, text: str, depth: int) -> str:
    [result] = await ctx.gather("children", [middle.job(text, depth) if depth else leaf.job(text)])
    return result


@app.task("middle")
async def middle(ctx, text: str, depth: int) -> str:
    return await family(ctx, text, depth - 1)


@app.task("sql", guarantee="transactional", retry=ONCE)
def sql(ctx, statements: list[str], fails: bool = False) -> Any:
    for statement in statements:
        cursor = ctx.conn.execute(statement)
    if fails:
        raise surefoot.Fail("undone")
    return cursor.fetchone()[0] if cursor.description else None


@app.task("asql", guarantee="transactional", retry=ONCE)
async def asql(ctx, statements: list[str], fails: bool = False) -> Any:
    for statement in statements:
        cursor = await ctx.conn.execute(statement)
    if fails:
        raise surefoot.Fail("undone")
    return (await cursor.fetchone())[0] if cursor.description else None


@app.task("customize", guarantee="transactional", retry=ONCE)
def customize(ctx) -> list[str]:
    """Gives what it finds of an earlier run's changes."""
    conn = ctx.conn
    found = ["attribute"] if hasattr(conn, "mine") else []
    if conn.execute("select 1").fetchone() != (1,):
        found.append("adapters or rows")
    conn.execute("do $$ begin raise notice 'hello'; end $$")
    for earlier in kept:
        try:
            earlier.execute("select 1")
            found.append("a kept connection or cursor")
        except psycopg.OperationalError:
            pass
    kept.extend([conn, conn.cursor()])
    conn.mine, conn.row_factory = True, dict_row
    conn.adapters.register_loader("int4", TextLoader)
    conn.add_notice_handler(lambda _: effects.record("overheard"))
    return found


@app.task("thread_local")
def thread_local(ctx) -> bool:
    found = hasattr(local, "tenant")
    local.tenant = ctx.tenant
    return found


@app.lifespan
def arithmetic():
    with decimal.localcontext(prec=40):
        yield


@app.task("precision")
def precision(ctx) -> int:
    found, decimal.getcontext().prec = decimal.getcontext().prec, 3
    return found


@app.task("aprecision")
async def aprecision(ctx) -> int:
    return precision(ctx)


@app.task("thread")
def thread(ctx) -> int:
    return threading.get_native_id()


@app.task("asyncio_task")
async def asyncio_task(ctx) -> bool:
    found = asyncio.current_task() in seen_tasks
    seen_tasks.add(asyncio.current_task())
    return found
