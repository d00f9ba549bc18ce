"""Values through a database and a worker, in every place that takes one."""

import asyncio
import json
from datetime import datetime
from decimal import Decimal

import psycopg

import surefoot
from tests.support.sealing import Keys, use
from tests.support.waiting import until
from tests.values import cases
from tests.values.cases import CASES, GIVE, MORNING, SHOW, Patch, Refund, portrait

APP = {"app": "tests.values.cases:app"}
SENT = {name: portrait(sent) for name, (_, sent) in CASES.items()}


def test_every_value_arrives_in_every_place(site):
    typed = {name: SHOW[name].enqueue(sent) for name, (_, sent) in CASES.items()}
    named = {name: cases.app.enqueue(f"show {name}", {"value": sent}) for name, (_, sent) in CASES.items()}
    given = {name: GIVE[name].enqueue() for name in CASES}
    pipeline = cases.pipeline.enqueue()
    for name, (_, sent) in CASES.items():
        pipeline.signal(name, sent)
    site.worker(**APP)

    seen = pipeline.result(60)
    seen["argument"] = {name: handle.result(60) for name, handle in typed.items()}
    seen["by name"] = {name: handle.result(60) for name, handle in named.items()}
    seen["result"] = {name: portrait(handle.result(60)) for name, handle in given.items()}
    assert seen == dict.fromkeys(["step", "once", "thread", "child", "signal", "argument", "by name", "result"], SENT)

    # Whoever has no annotation sees plain JSON.
    morning = "2030-03-30T09:00:00+01:00"
    assert typed["zone"].info().payload == named["zone"].info().payload == {"value": morning}
    assert given["unset"].info().result == {"name": "n", "email": None}
    assert given["the mark"].info().result == CASES["the mark"][1]
    stranger = surefoot.App()
    assert stranger.get(given["zone"].id).result(0) == morning
    stranger.close()


def test_a_resolved_result_keeps_its_type(site):
    job, step = cases.doubt.enqueue(), cases.doubt_once.enqueue()
    site.worker(**APP)
    for handle in job, step:
        until(lambda handle=handle: handle.info().state == "uncertain")
        handle.resolve("succeeded", Refund(5))
    assert (job.result(60), step.result(60)) == (Refund(5), portrait(Refund(5)))


def test_a_schedules_argument_arrives_as_it_was_sent(surefoot_queue):
    app = surefoot.App()

    @app.task("remind")
    def remind(ctx, at: datetime) -> str:
        return portrait(at)

    app.cron("hourly", "0 * * * *", remind.job(MORNING))
    queue = surefoot_queue(app)
    queue.drain()
    queue.advance(3600)
    assert {run.job.result for run in queue.drain()} == {portrait(MORNING)}


def test_sealed_values_keep_their_types_and_show_as_plain_json(site, monkeypatch):
    use(monkeypatch, Keys().worker)
    call = cases.echo.using(key="k", encrypted=True)
    handle = call.enqueue(MORNING)
    assert cases.app.enqueue("echo", {"at": MORNING.isoformat()}, key="k", encrypted=True) == handle
    site.burst(**APP)
    assert portrait(handle.result(0)) == portrait(MORNING)
    assert (handle.info().payload, handle.info().result) == ({"at": MORNING.isoformat()}, MORNING.isoformat())


def test_sql_sees_plain_json_and_shares_keys_with_python(site):
    handle = SHOW["unset"].using(key="k").enqueue(Patch(name='\0,"$value":'))
    plain = {"value": {"name": '\0,"$value":', "email": None}}
    with psycopg.connect(site.url, autocommit=True) as conn:
        enqueue = "select surefoot.enqueue('show unset', %s::text, key => %s)"
        assert conn.execute(enqueue, [json.dumps(plain), "k"]).fetchone() == (handle.id,)
        conn.execute(enqueue, ['{"$notes":{"a":{"b":1,"$value":2}}}', "only alike"])
        payloads = conn.execute("select payload from surefoot.jobs order by key").fetchall()
    assert payloads == [(plain,), ({"$notes": {"a": {"b": 1, "$value": 2}}},)]


def test_a_step_in_the_executor_of_an_in_process_worker_has_its_annotation(site):
    app = surefoot.App()

    def price() -> Decimal:
        return Decimal("1.10")

    @app.task("price")
    async def task(ctx) -> str:
        return repr(await ctx.step("price", asyncio.get_running_loop().run_in_executor, None, price))

    async def run():
        async with app.worker():
            return await (await task.aenqueue()).aresult(60)

    assert asyncio.run(run()) == "Decimal('1.10')"
    app.close()
