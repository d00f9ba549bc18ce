import asyncio, os, time, threading, concurrent.futures as cf, contextlib, functools, queue, subprocess
from decimal import Decimal
import anyio, asyncpg, httpx, psycopg, surefoot
from psycopg_pool import AsyncConnectionPool
app=surefoot.App()
T={}
def t(f):
    T[f.__name__]=app.task(f.__name__,retry=surefoot.Retry(attempts=3,delay=0.05))(f); return f
U=lambda: os.environ["SUREFOOT_DATABASE_URL"]
W=lambda ctx: ctx.wait_for("go",str)
async def val(v,d=0):
    await asyncio.sleep(d); return v
@t
async def s_httpx(ctx):
    async with httpx.AsyncClient(trust_env=False) as c:
        await c.get(os.environ["PROBE_URL"]); return await W(ctx)
@t
async def s_asyncpg(ctx):
    c=await asyncpg.connect(U())
    try: await c.fetch("select 1"); return await W(ctx)
    finally: await c.close()
@t
async def s_asyncpg_pool(ctx):
    async with asyncpg.create_pool(U(),min_size=1,max_size=2) as p:
        await p.fetch("select 1"); return await W(ctx)
@t
async def s_psycopg_pool(ctx):
    async with AsyncConnectionPool(U(),min_size=1,open=False) as p:
        await p.wait(); return await W(ctx)
@t
def s_sync_psycopg_pool(ctx):
    from psycopg_pool import ConnectionPool
    with ConnectionPool(U(),min_size=1,open=False) as p:
        p.wait(); return W(ctx)
@t
async def s_heartbeat(ctx):
    async def beat():
        while True: await asyncio.sleep(0.2)
    h=asyncio.create_task(beat())
    try: return await W(ctx)
    finally: h.cancel()
@t
def s_sync_heartbeat(ctx):
    stop=threading.Event()
    def beat():
        while not stop.wait(0.2): pass
    threading.Thread(target=beat,daemon=True).start()
    try: return W(ctx)
    finally: stop.set()
@t
async def s_timeout(ctx):
    async with asyncio.timeout(600): return await W(ctx)
@t
async def s_waitfor(ctx): return await asyncio.wait_for(W(ctx),600)
@t
async def short_timeout(ctx):
    try:
        async with asyncio.timeout(0.5): return await W(ctx)
    except TimeoutError: return "timed out"
@t
async def short_wait(ctx):
    d,p=await asyncio.wait([asyncio.ensure_future(W(ctx))],timeout=0.5)
    for x in p:x.cancel()
    return "timed out" if p else "signal"
@t
async def s_group(ctx):
    async with asyncio.TaskGroup() as g:
        a=g.create_task(W(ctx)); b=g.create_task(ctx.step("x",val,1,0.3))
    return a.result()
@t
async def s_anyio(ctx):
    r=[]
    async def a(): r.append(await W(ctx))
    async with anyio.create_task_group() as g:
        g.start_soon(a); g.start_soon(anyio.sleep,0.2)
    return r
@t
async def s_queue(ctx):
    q=asyncio.Queue(); out=[]
    async def c():
        while True:
            i=await q.get(); out.append(await ctx.step(f"i{i}",val,i,0.05*(3-i%3))); q.task_done()
    cs=[asyncio.create_task(c()) for _ in range(3)]
    for i in range(7): q.put_nowait(i)
    await q.join(); first=await ctx.step("o",lambda:list(out)); await W(ctx)
    for x in cs:x.cancel()
    return first==out
@t
async def s_lock(ctx):
    l=asyncio.Lock()
    async def a(n):
        async with l: return await (W(ctx) if n==0 else ctx.step("z",val,1))
    return await asyncio.gather(a(0),a(1))
@t
async def s_sem(ctx):
    l=asyncio.Semaphore(2)
    async def a(n):
        async with l: await ctx.sleep(f"s{n}",0.1); return n
    r=await asyncio.gather(*map(a,range(5))); await W(ctx); return r
@t
async def s_shield(ctx): return await asyncio.shield(W(ctx))
@t
async def s_event(ctx):
    e=asyncio.Event()
    async def a(): await W(ctx); e.set()
    x=asyncio.create_task(a()); await e.wait(); return 1
@t
async def s_retexc(ctx): return [repr(x) for x in await asyncio.gather(W(ctx),val(1,0.2),return_exceptions=True)]
@t
async def s_tothread(ctx):
    a=await ctx.step("a",asyncio.to_thread,dec); b=await ctx.step("b",anyio.to_thread.run_sync,dec)
    await asyncio.to_thread(time.sleep,0.01); await W(ctx); return repr((a,b))
def dec()->Decimal: return Decimal("1.5")
@t
async def b_later(ctx):
    async def b():
        f=asyncio.get_running_loop().create_future(); asyncio.get_running_loop().call_later(0.3,f.set_result,1); await f
        p=await asyncio.create_subprocess_exec("sleep","0.2"); await p.wait()
        e=asyncio.Event(); l=asyncio.get_running_loop(); threading.Timer(0.3,lambda:l.call_soon_threadsafe(e.set)).start(); await e.wait()
        with contextlib.suppress(TimeoutError): await asyncio.wait_for(asyncio.Event().wait(),0.3)
        await app.get(ctx.id).asignal("go","self")
    return await asyncio.gather(W(ctx),b())
SH={}
@app.lifespan
async def life():
    q=SH["q"]=asyncio.Queue()
    async def serve():
        while True:
            f=await q.get(); await asyncio.sleep(0.3); f.set_result(1)
    x=asyncio.create_task(serve()); SH["l"]=asyncio.Lock(); yield; x.cancel()
@t
async def b_shared(ctx):
    async def b():
        f=asyncio.get_running_loop().create_future(); SH["q"].put_nowait(f); await f
        await app.get(ctx.id).asignal("go","self")
    return await asyncio.gather(W(ctx),b())
@t
def s_pool(ctx):
    with cf.ThreadPoolExecutor(3) as p:
        fs=[p.submit(ctx.step,f"s{i}",lambda i=i:(time.sleep(0.3-i*0.1),i)[1]) for i in range(3)]
        o=[f.result() for f in cf.as_completed(fs)]
        first=ctx.step("o",lambda:o); W(ctx); return [first,o]
@t
def s_poolwait(ctx):
    with cf.ThreadPoolExecutor(2) as p:
        a=p.submit(W,ctx); b=p.submit(time.sleep,0.3); b.result(); return a.result()
@t
async def s_race(ctx):
    o=[await x for x in asyncio.as_completed([ctx.step("a",val,"a",0.3),ctx.step("b",val,"b",0.05)])]
    await W(ctx); return o
@t
async def s_steptimeout(ctx):
    # first run: the step is cut short by a timeout and the fallback is taken
    try:
        async with asyncio.timeout(0.2): r=await ctx.step("slow",val,"primary",5 if ctx.attempt==1 else 0)
    except TimeoutError: r=await ctx.step("fallback",val,"fallback")
    shown=await ctx.step("show",lambda:r); await W(ctx); return [shown,r]
@t
async def s_caught(ctx):
    def f():
        if ctx.attempt==1: raise ValueError
        return "primary"
    try: r=await ctx.step("p",f)
    except ValueError: r=await ctx.step("fallback",val,"fallback")
    shown=await ctx.step("show",lambda:r); await W(ctx); return [shown,r]
@t
async def s_firstdone(ctx):
    ts=[asyncio.create_task(ctx.step("a",val,"a",0.4)),asyncio.create_task(ctx.step("b",val,"b",0.05))]
    d,p=await asyncio.wait(ts,return_when="FIRST_COMPLETED"); r=sorted(x.result() for x in d)
    await W(ctx); return r
@t
async def s_nested(ctx):
    async def outer(): return await ctx.step("in",val,1)
    r=await asyncio.gather(ctx.step("out",outer),ctx.step("o2",val,2,0.1)); await W(ctx); return r
@t
def a_hundred(ctx):
    def f(i):
        p=f"{os.environ['TEST_EFFECTS']}/f{i}"
        if i%5==0 and not os.path.exists(p): open(p,"w").close(); raise OSError
    for i in range(40): ctx.step(f"s{i}",f,i)
    return ctx.attempt
def boom(): raise OSError
@t
def a_names(ctx): ctx.step(f"x{time.time()}",lambda:1); ctx.step("b",boom)
@t
def a_names2(ctx): ctx.step(f"x{time.time()}",boom)
@t
def a_names3(ctx): ctx.step(f"x{time.time()}",lambda:1); boom()
@t
def a_names4(ctx):
    for i in range(ctx.attempt): ctx.step(f"x{i}",lambda:1)
    boom()
@t
def a_names5(ctx): ctx.step(f"x{ctx.attempt}",lambda:1); ctx.step(f"y{ctx.attempt}",boom)
@t
def a_sleepy(ctx): ctx.sleep(f"x{ctx.attempt//2}",0.01); boom()
@t
async def a_two(ctx):
    async def f(k):
        await asyncio.sleep(0.01 if ctx.attempt%2==k else 0.1); boom()
    await asyncio.gather(ctx.step("a",f,0),ctx.step("b",f,1))
@t
def a_caught(ctx):
    with contextlib.suppress(OSError): ctx.step("a",boom)
    ctx.step("b",lambda:1); boom()
@t
def a_wrapped(ctx):
    try: ctx.step("a",boom)
    except OSError as e:
        ctx.step("undo",lambda:1); raise RuntimeError from e
@t
async def f_group(ctx):
    async with asyncio.TaskGroup() as g: g.create_task(ctx.wait_for("n",str,timeout=0.1))
@app.task("bad")
def bad(ctx): raise surefoot.Fail("no")
@t
async def f_child(ctx):
    async with asyncio.TaskGroup() as g: g.create_task(ctx.gather("n",[bad.job()]))
@t
def f_other(ctx): ctx.step("x",lambda:bad.enqueue().result(10))
@t
async def f_failgroup(ctx):
    async def f(): raise surefoot.Fail("mine")
    async with asyncio.TaskGroup() as g: g.create_task(ctx.step("n",f))
