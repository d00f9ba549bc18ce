"""`conn=`, with every kind of connection."""

import asyncio
import functools
from datetime import UTC, datetime

import pytest
import sqlalchemy
from sqlalchemy import orm

import surefoot
from surefoot._db.borrowed import borrow
from tests.contrib.callers import CALLERS
from tests.support.servers import pgbouncer
from tests.support.tasks import add, app, echo

every_caller = pytest.mark.parametrize("caller", CALLERS)


def on_a_loop(test):
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


@pytest.fixture(scope="module")
def site(shared_site):
    shared_site.sql("create table written (by text)")
    return shared_site


@pytest.fixture(scope="module")
def bouncer(site):
    with pgbouncer(site.postgres, pool_size=1, prepared_statements=False) as bouncer:
        yield bouncer


def stored(site, *handles):
    return [bool(site.sql("select 1 from surefoot.jobs where id = %s", handle.id)) for handle in handles]


@every_caller
@pytest.mark.parametrize("pooled", [False, True], ids=["direct", "pgbouncer"])
@on_a_loop
async def test_a_job_shares_the_fate_of_its_transaction_and_savepoint(site, caller, pooled, request):
    url = request.getfixturevalue("bouncer").url(site.database) if pooled else site.url
    async with CALLERS[caller](url, pooled) as conn:
        async with conn.transaction(keep=False):
            undone = await conn.enqueue(add, 1)  # the first statement, so nothing has begun yet
        async with conn.transaction(keep=True):
            first = await conn.enqueue(add, 2)
            async with conn.savepoint(keep=False):
                dropped = await conn.enqueue_many(app, [add.job(3), add.job(4)])
            async with conn.savepoint(keep=True):
                released = await conn.enqueue_many(app, [add.job(5), add.job(6)])
            assert stored(site, first, *released) == [False] * 3
    assert stored(site, undone, *dropped, first) == [False, False, False, True]
    assert [handle.info().payload["a"] for handle in (first, *released)] == [2, 5, 6]


@every_caller
@on_a_loop
async def test_a_conflict_leaves_the_transaction_usable(site, caller):
    async with CALLERS[caller](site.url, False) as conn, conn.transaction(keep=True):
        first = await conn.enqueue(add, 1, key=caller)
        with pytest.raises(surefoot.Conflict, match="other arguments"):
            await conn.enqueue(add, 2, key=caller)
        assert await conn.enqueue(add, 1, key=caller) == first
        await conn.execute(f"insert into written values ('{caller}')")
    assert stored(site, first) == [True]
    assert site.sql("select 1 from written where by = %s", caller)


@every_caller
@on_a_loop
async def test_text_and_options_arrive_as_given(site, caller):
    text = "100% %s %(x)s $1 :name ' \\ \" é 😀"
    options = {"queue": text, "tenant": text, "lock": text, "priority": -(2**31)}
    options["run_at"] = datetime(2999, 1, 2, 3, 4, 5, 678, UTC)
    async with CALLERS[caller](site.url, False) as conn, conn.transaction(keep=True):
        full = await conn.enqueue(echo, text + "\0", **options, expires=0.5)
        simple = await conn.enqueue(echo, text, queue=text, priority=-(2**31), delay=0.25)
        plain = await conn.enqueue(echo, text, tenant=text, priority=-(2**31))
    assert {name: getattr(full.info(), name) for name in options} == options
    assert [handle.info().payload["value"] for handle in (full, simple, plain)] == [text + "\0", text, text]
    assert (simple.info().queue, plain.info().tenant, plain.info().priority) == (text, text, -(2**31))


@every_caller
@on_a_loop
async def test_errors_are_surefoots_own(site, caller):
    async with CALLERS[caller](site.postgres.url(), False) as conn, conn.transaction(keep=True):
        with pytest.raises(surefoot.SchemaError, match="surefoot migrate"):
            await conn.enqueue(add, 1)
        await conn.execute("select 'still usable'")

    async with CALLERS[caller](site.url, False) as conn:
        async with conn.transaction(keep=False):
            session = await borrow(conn.conn, awaited=conn.awaited)
            with pytest.raises(surefoot.InvalidInput, match=r"^the payload must be a JSON object.*array$"):
                await session.fetch("select surefoot.enqueue('add', $1::json)", "[]")
        async with conn.transaction(keep=False):
            await conn.execute("set local role pg_monitor")
            with pytest.raises(surefoot.ConfigurationError, match="permission denied"):
                await conn.enqueue(add, 1)

        conn.awaited = not conn.awaited
        with pytest.raises(surefoot.InvalidInput, match="blocking connection" if conn.awaited else "async connection"):
            await conn.enqueue(add, 1)


@on_a_loop
async def test_a_failure_of_the_transaction_stays_the_librarys_error(site):
    async with CALLERS["sqlalchemy-psycopg-session"](site.url, False) as conn, conn.transaction(keep=False):
        await conn.execute("set transaction isolation level serializable")
        await conn.execute("select 1")
        add.using(key="raced").enqueue(1)
        with pytest.raises(sqlalchemy.exc.OperationalError, match="could not serialize"):
            await conn.enqueue(add, 1, key="raced")


@pytest.mark.parametrize("pooled", [False, True], ids=["direct", "pgbouncer"])
@on_a_loop
async def test_psycopg_prepares_the_statement_unless_there_is_a_pooler(site, bouncer, pooled):
    async with CALLERS["psycopg"](bouncer.url(site.database) if pooled else site.url, pooled) as conn:
        for number in range(10):
            await conn.enqueue(add, number)
        prepared = conn.conn.execute(
            "select 1 from pg_prepared_statements where statement ~ 'enqueue' and name ~ '^_pg3'"
        )
        assert prepared.rowcount == (0 if pooled else 1)


def test_what_has_no_transaction_in_surefoots_database_is_refused(site):
    sqlite = sqlalchemy.create_engine("sqlite://")
    for conn, message in [
        (sqlite, r"not sqlalchemy\S+Engine: that has no transaction"),
        (orm.sessionmaker(sqlite), "that has no transaction"),
        (orm.Session(sqlite), "connected to sqlite"),
        (orm.Session(), "no default database"),
        (site.url, r"not builtins\.str$"),
    ]:
        with pytest.raises(surefoot.InvalidInput, match=message):
            add.using(conn=conn).enqueue(1)
