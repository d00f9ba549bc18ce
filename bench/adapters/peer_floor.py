"""Not a product: the least work that keeps a lease and an outcome per job. It shows what the layout can reach."""

import asyncio

import psycopg
from pydantic import TypeAdapter
from typing_extensions import TypedDict

from protocol import record, settings

SETTINGS = settings(batch=1000, cursor=1, notify=1)
META = {
    "package": "psycopg",
    "n": 200_000,
    "history": "job row and outcome row kept",
    "guarantee": "none: it records leases but never recovers them",
    "stored": "select count(*) from job",
    "done": "select count(*) from outcome",
}
PINNED = "set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off set jit = off"
SCHEMA = f"""
create table job (id uuid primary key default uuidv7(), kind int not null, payload jsonb not null,
                  created_at timestamptz not null default now());
create table ready (queue int, seq bigint generated always as identity (cache 1), id uuid not null,
                    primary key (queue, seq));
create table running (id uuid primary key, worker int not null, attempt int not null, started_at timestamptz not null);
create table outcome (id uuid primary key, state smallint not null, result jsonb, started_at timestamptz,
                      finished_at timestamptz not null);

create function enqueue(payloads jsonb, wake bool) returns text language plpgsql as $$
declare ids text;
begin
  with j as (insert into job (kind, payload) select 1, p from jsonb_array_elements(payloads) p returning id),
       r as (insert into ready (queue, id) select 1, id from j)
  select string_agg(id::text, ',') into ids from j;
  if wake then perform pg_notify('ready', ''); end if;
  return ids;
end $$;

create function claim(n int, after bigint) returns table (last bigint, ids text, payloads text)
language plpgsql {PINNED} set enable_bitmapscan = off set plan_cache_mode = force_generic_plan as $$
begin
  return query
  with taken as (delete from ready where ctid = any(array(
         select ctid from ready where queue = 1 and seq > after order by seq limit n for update skip locked))
         returning seq, id),
       leased as (insert into running select id, 1, 1, now() from taken)
  select max(seq), string_agg(t.id::text, ','), string_agg(j.payload::text, e'\\n') from taken t join job j using (id);
end $$;

create function complete(ids uuid[]) returns void
language plpgsql {PINNED} set plan_cache_mode = force_generic_plan as $$
begin
  with ended as (delete from running where id = any(ids) and worker = 1 returning id, started_at)
  insert into outcome select id, 1, null, started_at, now() from ended;
end $$;
"""


class Args(TypedDict):
    i: int
    t: int
    pad: str


async def connect(url):
    return await psycopg.AsyncConnection.connect(url, autocommit=True, prepare_threshold=0)


async def install(url):
    psycopg.connect(url, autocommit=True).execute(SCHEMA)


async def producer(url):
    cursor, args = (await connect(url)).cursor(), TypeAdapter(list[Args])

    async def many(payloads):
        text = args.dump_json(args.validate_python(payloads)).decode()
        await cursor.execute("select enqueue(%s::jsonb, %s)", [text, bool(SETTINGS["notify"])])
        return (await cursor.fetchone())[0].split(",")

    return lambda p: many([p]), many


async def work(url):
    claims, completions, listener = [await connect(url) for _ in range(3)]
    await listener.execute("listen ready")
    parse, batches, done = TypeAdapter(Args).validator.validate_json, asyncio.Queue(1), []
    woken, finished = asyncio.Event(), asyncio.Event()

    async def handler(i, t, pad):
        record(i, t)

    async def listen():
        async for _ in listener.notifies():
            woken.set()

    async def claim():
        after = 0
        while True:
            woken.clear()
            cursor = await claims.execute("select * from claim(%s::int, %s::bigint)", [SETTINGS["batch"], after])
            last, ids, payloads = await cursor.fetchone()
            ids = ids.split(",") if ids else []
            if ids:
                after = last * SETTINGS["cursor"]  # a real queue must also look behind the cursor now and then
                await batches.put(zip(ids, payloads.split("\n"), strict=True))
            if len(ids) < SETTINGS["batch"]:
                await woken.wait()

    async def one(id, payload):
        await handler(**parse(payload))
        done.append(id)
        finished.set()

    async def run():
        loop = asyncio.get_running_loop()
        while True:
            for id, payload in await batches.get():
                asyncio.Task(one(id, payload), loop=loop, eager_start=True)
            await asyncio.sleep(0)

    async def complete():
        while True:
            await finished.wait()
            finished.clear()
            ids, done[:] = done[:], []
            await completions.execute("select complete(%s::uuid[])", ["{" + ",".join(ids) + "}"])

    await asyncio.gather(listen(), claim(), run(), complete())
