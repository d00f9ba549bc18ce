"""Producers: transactions, keys, limits on size, and SQL."""

import asyncio
import contextlib
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
from psycopg.rows import dict_row
from psycopg.types.json import Json, Jsonb

import surefoot
from tests.support.tasks import add, app, echo, plain
from tests.support.waiting import reaches, until

MIB = 1024 * 1024


def nested(levels):
    value = 1
    for _ in range(levels):
        value = [value]
    return value


def test_a_job_commits_or_rolls_back_with_its_connection(site):
    with site.connect(row_factory=dict_row) as conn:
        undone = add.using(conn=conn).enqueue(1)
        conn.rollback()
        kept = app.enqueue("add", {"a": 2}, conn=conn)
        with conn.transaction(force_rollback=True):
            app.enqueue_many([add.job(3), add.job(4)], conn=conn)
        with pytest.raises(surefoot.JobNotFound):
            kept.info()
    site.burst()
    assert (kept.result(0), site.states()) == (3, {"succeeded": 1})
    with pytest.raises(surefoot.JobNotFound):
        undone.result(0)


def test_async_calls_work_on_one_loop_after_another(site):
    async def produce():
        async with await psycopg.AsyncConnection.connect(site.url) as conn:
            await add.using(conn=conn).aenqueue(0)
            await conn.rollback()
            handles = [await add.using(conn=conn).aenqueue(1), *await app.aenqueue_many([add.job(2)], conn=conn)]
        handles += await asyncio.gather(*[app.aenqueue("add", {"a": 3}) for _ in range(40)])
        return await asyncio.gather(*[handle.aresult(30) for handle in handles])

    site.worker()
    assert asyncio.run(produce()) == asyncio.run(produce()) == [2, 3, *[4] * 40]
    assert site.states() == {"succeeded": 84}


def test_an_open_producer_transaction_holds_nobody_up(site):
    site.worker()
    with site.connect() as conn:
        for options in {}, {"key": "k"}, {"lock": "l"}, {"coalesce": "c"}, {"tenant": "t"}, {"queue": "new"}:
            add.using(conn=conn, **options).enqueue(1)
        for options in {}, {"key": "other"}, {"lock": "l"}, {"coalesce": "other"}, {"tenant": "t"}, {"queue": "new"}:
            assert add.using(**options).enqueue(1).result(30) == 2
    site.await_states(succeeded=12)  # also those that committed behind the worker's cursor


def test_a_key_gives_the_first_job_again_in_any_state(site):
    first = add.using(key="k").enqueue(a=1, b=2)
    assert add.using(key="k").enqueue(b=2, a=1) == first
    assert site.value("""select surefoot.enqueue('add', '{ "b": 2, "a": 1 }', key => 'k')""") == first.id
    site.burst()
    assert add.using(key="k").enqueue(1, 2).result(0) == 3
    assert len({first, add.using(key="k", tenant="t").enqueue(1, 2), echo.using(key="k").enqueue()}) == 3
    first.delete()
    assert add.using(key="k").enqueue(5) != first


def test_a_key_with_other_arguments_conflicts_and_stores_nothing(site):
    add.using(key="k").enqueue(1)
    with pytest.raises(surefoot.Conflict, match="other arguments"):
        add.using(key="k").enqueue(2)
    with site.connect() as conn:
        with pytest.raises(surefoot.Conflict, match="other arguments"):
            add.using(key="k", conn=conn).enqueue(2)
        with pytest.raises(surefoot.Conflict, match="other arguments"):
            app.enqueue_many([add.job(7), add.using(key="k").job(2)], conn=conn)
        with pytest.raises(surefoot.Conflict):
            app.enqueue_many([add.using(key="new").job(1), add.using(key="new").job(2)], conn=conn)
        twice = app.enqueue_many([add.using(key="new").job(1), add.job(1), add.using(key="new").job(1)], conn=conn)
    assert twice[0] == twice[2] != twice[1]
    assert site.states() == {"queued": 3}


def test_racing_producers_share_one_job_per_key(site):
    barrier = threading.Barrier(8)

    def produce(number):
        keys = [str(key) for key in range(50)][:: 1 if number % 2 else -1]
        barrier.wait()
        return dict(zip(keys, app.enqueue_many([add.using(key=key).job(1) for key in keys]), strict=True))

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(produce, range(8)))
    assert all(result == results[0] for result in results)
    assert site.states() == {"queued": 50}


def test_a_failed_job_with_a_key_can_be_retried_beside_others(site):
    failed = plain.using(key="k").enqueue("fail|ok")
    site.burst()
    assert plain.using(key="k").enqueue("fail|ok") == failed
    failed.retry()
    app.enqueue_many([add.job(i) for i in range(10)])
    site.burst()
    assert site.states() == {"succeeded": 11}


@pytest.mark.parametrize("seed", range(3))
def test_brackets_and_quotes_in_strings_do_not_count_as_nesting(site, seed):
    choose = random.Random(seed)

    def noise():
        return "".join(choose.choices('[]{}"\\é', k=choose.randrange(6)))

    value = noise()
    for _ in range(99):
        value = choose.choice([[noise(), value, noise()], {noise() + "a": value, noise(): noise()}])
    by_sql = "select surefoot.enqueue('echo', %s)"
    echo.enqueue(value)
    site.sql(by_sql, json.dumps({"value": value}))
    with pytest.raises(surefoot.InvalidInput, match="100 levels"):
        echo.job([value])
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="100 levels"):
        site.sql(by_sql, json.dumps({"value": [value]}))
    with pytest.raises(psycopg.errors.InvalidTextRepresentation):
        site.sql(by_sql, json.dumps({"value": value})[:-1])


def test_what_goes_in_comes_out(site):
    values = [
        "a\0b",
        {"a\0": 1},
        10**30,
        -0.1,
        "\x1e\x1d\n\\ \"'; 😀 null NaN",
        "[" * 500,
        "x" * 8001,
        "x" * (MIB - len('{"value":""}')),
        nested(99),
        [[]] * 500,
    ]
    with site.connect() as conn:
        handles = [echo.using(conn=conn).enqueue(value) for value in values]
    handles += app.enqueue_many([echo.using(key=f"{i}").job(value) for i, value in enumerate(values)])
    assert app.enqueue_many([echo.using(key=f"{i}").job(value) for i, value in enumerate(values)]) == handles[10:]
    handles += [
        app.get(site.value("select surefoot.enqueue('echo', %s)", json.dumps({"value": v}, separators=",:")))
        for v in values
    ]
    site.burst()
    assert [handle.result(0) for handle in handles] == values * 3
    assert [handle.info().payload for handle in handles] == [{"value": value} for value in values * 3]


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        ("\ud800", {}, "cannot be stored as JSON"),
        (float("nan"), {}, "NaN"),
        ({"deep": [float("inf")]}, {}, "infinity"),
        (object(), {}, "cannot be stored as JSON"),
        ("x" * MIB, {}, "limit is 1 MiB"),
        ("é" * (MIB // 2), {}, "limit is 1 MiB"),
        (nested(100), {}, "100 levels"),
        (nested(5000), {}, "100 levels"),
        (1, {"key": "a\0"}, "key holds NUL"),
        (1, {"tenant": "\ud800"}, "tenant holds NUL or a lone surrogate"),
        (1, {"lock": "x" * 16385}, "limit is 16 KiB"),
        (1, {"tenant": 7}, "tenant must be text"),
        (1, {"queue": "q" * 201}, "1 to 200 characters"),
        (1, {"queue": "a\nb"}, "no control characters"),
        (1, {"run_at": datetime(2030, 1, 1)}, "time zone"),
        (1, {"run_at": datetime.max.replace(tzinfo=UTC)}, "between the years"),
        (1, {"delay": float("inf")}, "delay must be seconds"),
        (1, {"delay": -1}, "delay must be seconds"),
        (1, {"expires": 0}, "above 0"),
        (1, {"priority": 2**31}, "priority must be a whole number"),
        (1, {"delay": 1, "run_at": datetime.now(UTC)}, "give one of them"),
        (1, {"key": "k", "coalesce": "c"}, "exclude each other"),
        (1, {"dealy": 1}, "did you mean 'delay'"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) and value.isascii() else "",
)
def test_bad_input_is_refused_before_any_sql(value, options, message):
    with pytest.raises(surefoot.InvalidInput, match=message):
        echo.using(conn=object(), **options).enqueue(value)  # any use of this conn would be another error
    with pytest.raises(surefoot.InvalidInput, match=message):
        app.enqueue("echo", {"value": value}, conn=object(), **options)


def test_the_wrong_kind_of_connection_is_named(site):
    with site.connect() as conn, pytest.raises(surefoot.InvalidInput, match="blocking connection"):
        asyncio.run(add.using(conn=conn).aenqueue(1))
    with pytest.raises(surefoot.InvalidInput, match=r"or a SQLAlchemy session, not builtins\.str"):
        add.using(conn="postgresql://").enqueue(1)
    with site.connect() as conn, pytest.raises(surefoot.InvalidInput, match="pass conn to enqueue_many"):
        add.using(conn=conn).job(1)


def test_the_longest_names_work(site):
    long = "".join(chr(0x4E00 + i * 7919 % 20000) for i in range(16384 // 3))
    options = {"tenant": long, "key": long, "lock": long, "queue": long[:200]}
    handle = add.using(**options).enqueue(1)
    app.enqueue(long[:200], **options)
    site.burst()
    assert (add.using(**options).enqueue(1), handle.result(0), handle.info().tenant) == (handle, 2, long)


def test_a_hundred_thousand_jobs_in_one_call_make_one_small_notification(site):
    site.sql("select setval('surefoot.idle_until', %s)", 2**60)
    with site.connect(autocommit=True) as listener:
        listener.execute("listen surefoot")
        handles = app.enqueue_many(add.job(i) for i in range(100_000))
        site.sql("notify surefoot, 'last'")
        with contextlib.closing(listener.notifies(timeout=30)) as notifications:
            [payload] = iter(lambda: next(notifications).payload, "last")
    assert len(payload) < 30
    assert site.sql("select id, (payload ->> 'a')::int from surefoot.jobs order by id") == [
        (handle.id, i) for i, handle in enumerate(handles)
    ]
    assert {handle.id.version for handle in handles} == {7}


def test_producers_notify_only_while_a_worker_is_idle(site):
    with site.connect(autocommit=True) as listener:
        listener.execute("listen surefoot")
        add.enqueue(1)
        assert not list(listener.notifies(timeout=0.2))
        site.worker()
        until(lambda: add.enqueue(1).result(30) and list(listener.notifies(timeout=0.1)))


@pytest.mark.parametrize("payload", ['{"a": 1}', Json({"a": 1}), Jsonb({"a": 1})], ids=["text", "json", "jsonb"])
def test_enqueueing_from_sql(site, payload):
    start = datetime(2001, 1, 1, tzinfo=UTC)
    by_function = site.value(
        "select surefoot.enqueue('add', %s, queue => 'q', tenant => 't', key => 'k', lock => 'l', priority => 3,"
        " run_at => %s, expires => %s)",
        payload,
        start,
        timedelta(days=36500),
    )
    [(by_insert, state)] = site.sql(
        "insert into surefoot.jobs (kind, payload) values ('add', %s) returning id, state", payload
    )
    assert state == "queued"
    site.burst()
    assert site.sql("select id, queue, tenant, key, lock, priority, result from surefoot.jobs order by id") == [
        (by_function, "q", "t", "k", "l", 3, 2),
        (by_insert, "default", None, None, None, 0, 2),
    ]
    assert app.get(by_function).info().run_at == start


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("'add', '[1]'", "must be a JSON object"),
        ("'add', 'nonsense'", "invalid input syntax for type json"),
        ("'add', json_build_object('a', repeat('x', 1048576))", "limit is 1 MiB"),
        ("""'add', '{"a":' || repeat('[', 100) || repeat(']', 100) || '}'""", "100 levels"),
        ("""'add', '{"a":' || repeat('[', 400000) || repeat(']', 400000) || '}'""", "100 levels"),
        ("repeat('k', 201)", "1 to 200 characters"),
        ("null", "1 to 200 characters"),
        ("'add', queue => ''", "1 to 200 characters"),
        ("'add', key => repeat('k', 16385)", "16 KiB"),
        ("'add', key => 'k', coalesce_on => 'c'", "exclude each other"),
        ("'add', run_at => 'infinity'", "between the years"),
        ("'add', expires => '-1 s'", "positive interval"),
    ],
)
def test_sql_refuses_what_is_past_a_limit(site, arguments, message):
    with pytest.raises(psycopg.DataError, match=message):
        site.sql(f"select surefoot.enqueue({arguments})")


def test_each_option_alone_is_checked_also_if_the_task_is_published(site):
    assert site.command("migrate", "tests.support.tasks:app").returncode == 0
    assert site.value("select count(*) from surefoot.task where kind = 'add'") == 1
    too_long = [f"{name} => repeat('x', 16385)" for name in ("tenant", "key", "lock", "coalesce_on")]
    empty = [f"{name} => ''" for name in ("queue", "on_failure", "trace")]
    others = ["run_at => 'infinity'", "expires => '-1 s'", "timeout => '-1 s'", "retry => '1'", "meta => '1'"]
    for option in too_long + empty + others:
        with pytest.raises(psycopg.errors.InvalidParameterValue):
            site.sql(f"select surefoot.enqueue('add', {option})")


def test_a_payload_that_does_not_validate_fails_alone_and_names_the_field(site):
    payloads = {
        '{"a": "seven"}': "a: Input should be a valid integer",
        '{"b": 1}': "a: Field required",
        '{"a": 1, "bb": 2}': "bb: unknown argument; did you mean 'b'?",
        '{"a": "\\ud800"}': "Invalid JSON",
        '{"a": 1e999999}': "a: Input should be",
        '{"a": ' + "9" * 5000 + "}": "Invalid JSON",
    }
    ids = [site.value("select surefoot.enqueue('add', %s)", payload) for payload in payloads]
    good = add.enqueue(1)
    site.burst()
    assert good.result(0) == 2
    for job_id, message in zip(ids, payloads.values(), strict=True):
        info = reaches(app.get(job_id), "failed")
        assert (info.error_code, info.attempts) == ("bad_payload", 1)
        assert message in info.error
