"""Simulated crashes, and that they end as real ones do."""

import contextlib
import os
import signal
from unittest import mock

import psycopg
import pytest

import surefoot
from surefoot.testing import crash
from tests.support.site import COMMAND, ROOT, Worker
from tests.support.waiting import until

mortal = surefoot.App()


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def die_at_first(ctx):
    if ctx.attempt == 1:
        die()


mortal.task("shared")(die_at_first)
mortal.task("isolated", isolated=True)(die_at_first)
mortal.task("transactional", guarantee="transactional")(die_at_first)
mortal.task("at_most_once", guarantee="at_most_once")(die_at_first)
mortal.task("once")(lambda ctx: ctx.once("effect", die))


def test_each_guarantee_ends_as_after_a_real_crash(surefoot_queue, tmp_path):
    queue = surefoot_queue(mortal)

    def first_ends(handles):
        sql = """select j.kind, e.state::text, e.error_code, j.spent, j.crashes from surefoot.job j
                 join surefoot.event e on e.job_id = j.id and e.error_code is not null
                 where j.id = any(%s) order by 1"""
        with psycopg.connect(queue.url) as conn:
            return conn.execute(sql, [[handle.id for handle in handles]]).fetchall()

    simulated = [mortal.enqueue(kind) for kind in mortal.tasks]
    with mock.patch.dict(globals(), die=crash):
        while queue.drain():
            pass

    real = [mortal.enqueue(kind) for kind in mortal.tasks]
    one_at_a_time = "--queue", "default=1"  # unlike --concurrency, a cap claims nothing ahead
    command = [*COMMAND, "worker", "tests.testing.test_crashes:mortal", *one_at_a_time]
    worker = Worker(command, tmp_path, os.environ | {"PYTHONPATH": str(ROOT)}, 0)
    try:
        until(lambda: len(first_ends(real)) == len(real), 90)
    finally:
        worker.kill()
    assert first_ends(simulated) == first_ends(real)
    assert [end[:2] for end in first_ends(real)] == [
        ("at_most_once", "uncertain"),
        ("isolated", "queued"),
        ("once", "uncertain"),
        ("shared", "queued"),
        ("transactional", "queued"),
    ]


def test_a_crash_ends_the_drain_and_the_next_one_recovers(app, queue):
    effects = []
    work = app.task("work")(lambda ctx, name: effects.append(name))
    app.enqueue_many([work.job("first"), work.job("second")])
    queue.crash(work)
    [run] = queue.drain(raise_errors=True)
    assert (run.crashed, run.exception, run.job.state, run.job.error_code) == (True, None, "queued", "crashed")
    queue.drain()
    assert effects == ["first", "first", "second"]


def test_a_transactional_run_leaves_nothing_even_if_it_catches_the_crash(app, queue):
    @app.task("note", guarantee="transactional")
    async def note(ctx):
        await ctx.conn.execute("insert into notes values (%s)", [ctx.attempt])
        if ctx.attempt == 1:
            with contextlib.suppress(BaseException):
                crash()

    with psycopg.connect(queue.url, autocommit=True) as conn:
        conn.execute("create table notes (attempt integer)")
        note.enqueue()
        queue.crash(note)
        assert [run.crashed for _ in range(3) for run in queue.drain()] == [True, True, False]
        assert conn.execute("table notes").fetchall() == [(3,)]


@pytest.mark.parametrize(
    ("point", "effects", "state"),
    [
        ({"during": "reserve"}, ["reserve", "reserve", "pay"], "succeeded"),
        ({"after": "reserve"}, ["reserve", "pay"], "succeeded"),
        ({"during": "pay"}, ["reserve", "pay"], "uncertain"),
        ({"after": "pay"}, ["reserve", "pay"], "succeeded"),
    ],
)
def test_a_crash_at_a_step(app, queue, point, effects, state):
    made = []

    @app.task("order")
    def order(ctx):
        ctx.step("reserve", made.append, "reserve")
        ctx.once("pay", made.append, "pay")

    handle = order.enqueue()
    queue.crash(order, **point)
    assert queue.drain()[0].crashed
    queue.drain()
    assert (made, handle.info().state) == (effects, state)


def test_a_handler_cannot_clear_up_the_doubt_of_a_crashed_once(app, queue):
    def pay():
        try:
            crash()
        finally:
            raise surefoot.Fail("declined")

    app.task("order")(lambda ctx: ctx.once("pay", pay)).enqueue()
    assert queue.drain()[0].job.state == "uncertain"


def test_crash_needs_a_job():
    with pytest.raises(surefoot.WrongState, match="outside a job"):
        crash()
