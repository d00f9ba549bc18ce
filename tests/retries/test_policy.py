"""Which errors are retried, when, and what a task knows of that."""

import asyncio
import json
from dataclasses import replace
from datetime import timedelta

import pytest

import surefoot
from surefoot import Retry, Retryable
from surefoot.testing import StandIn

NETWORK = Retry(attempts=3, delay=0, on=(OSError, TimeoutError), not_on=PermissionError)


def test_only_the_errors_that_retry_names_are_retried(app, queue):
    cases = [
        (ConnectionError(), 3),
        (TimeoutError(), 3),
        (Retryable("busy"), 3),
        (ExceptionGroup("", [ConnectionError(), ExceptionGroup("", [TimeoutError(), Retryable("busy")])]), 3),
        (PermissionError(), 1),
        (KeyError(), 1),
        (SystemExit(), 1),
        (ExceptionGroup("", [ConnectionError(), KeyError()]), 1),
        (ExceptionGroup("", [ConnectionError(), PermissionError()]), 1),
    ]

    def fail(ctx, case: int):
        raise cases[case][0]

    async def afail(ctx, case: int):
        fail(ctx, case)

    tasks = [
        app.task("sync", retry=NETWORK)(fail),
        app.task("async", retry=NETWORK)(afail),
        app.task("transactional", retry=NETWORK, guarantee="transactional")(fail),
    ]
    jobs = [task.enqueue(case) for task in tasks for case in range(len(cases))]
    queue.drain()
    assert [(job.info().state, job.info().attempts) for job in jobs] == [("failed", runs) for _, runs in cases] * 3
    assert "KeyError" in jobs[5].info().error


def test_a_crash_and_a_failed_commit_go_by_attempts_alone(app, queue):
    @app.task("book", retry=Retry(attempts=3, delay=0, on=KeyError), guarantee="transactional")
    def book(ctx):
        if ctx.attempt == 1:
            ctx.conn.execute("create temp table t (n int unique initially deferred); insert into t values (1), (1)")

    @app.task("brittle", retry=Retry(attempts=2, delay=0, on=KeyError), isolated=True)
    def brittle(ctx):
        return ctx.failures

    queue.crash(brittle)
    booked, crashed = book.enqueue(), brittle.enqueue()
    queue.drain()
    queue.drain()
    assert (booked.info().state, booked.info().attempts, crashed.result(1)) == ("succeeded", 2, 1)


def test_retryable_says_how_long_to_wait_and_spends_an_attempt(app, queue):
    @app.task("poll", retry=Retry(attempts=3, delay=0, max_delay=1))
    async def poll(ctx):
        if ctx.failures:
            raise ExceptionGroup("", [Retryable("busy", after=5), Retryable("busy", after=timedelta(minutes=10))])
        raise Retryable("busy", after=100)

    job = poll.enqueue()
    runs = []
    for seconds in 0, 90, 11, 590, 11:
        queue.advance(seconds)
        runs.append(len(queue.drain()))
    assert runs == [1, 0, 1, 0, 1]
    assert (job.info().state, job.info().error_code) == ("failed", "busy")


def test_failures_counts_only_what_is_spent(app, queue):
    seen = []

    @app.task("work", retry=Retry(attempts=3, delay=0))
    def work(ctx):
        seen.append((ctx.failures, ctx.is_last_attempt))
        raise surefoot.Snooze(0) if ctx.attempt == 2 else OSError

    job = work.enqueue()
    queue.drain()
    assert seen == [(0, False), (1, False), (1, False), (2, True)]
    job.retry()
    queue.drain(limit=1)
    assert seen[-1] == (0, False)

    once = app.task("once", guarantee="at_most_once")(lambda ctx: ctx.is_last_attempt).enqueue()
    queue.drain()
    assert once.result() is True


def test_getting_past_the_step_that_failed_restores_the_count(app, queue):
    @app.task("pipeline", retry=Retry(attempts=2, delay=0))
    def pipeline(ctx):
        before = ctx.failures, ctx.is_last_attempt
        ctx.step("divide", lambda: 1 / (ctx.attempt - 1))
        return [*before, ctx.failures, ctx.is_last_attempt]

    job = pipeline.enqueue()
    queue.drain()
    assert job.result() == [1, True, 0, False]


def test_a_steps_own_retry_follows_the_same_rules(app, queue):
    errors = [Retryable("busy", after=100), ConnectionError(), PermissionError(), ConnectionError()]

    def ask():
        raise errors.pop(0)

    job = app.task("work")(lambda ctx: ctx.using(retry=replace(NETWORK, attempts=9)).step("ask", ask)).enqueue()
    left = []
    for seconds in 0, 90, 11:
        queue.advance(seconds)
        queue.drain()
        left.append(len(errors))
    assert (left, job.info().state) == ([3, 3, 1], "failed")


def test_a_job_has_its_own_retry_and_its_tasks_classes(app, queue):
    last = []

    @app.task("work", retry=Retry(attempts=4, delay=1000, on=OSError))
    def work(ctx, covered: bool = True):
        last.append(ctx.is_last_attempt)
        raise OSError if covered else KeyError

    @app.task("parent")
    def parent(ctx):
        ctx.gather("all", [work.using(retry=twice).job()])

    twice = Retry(attempts=2, delay=0)
    work.using(retry=twice).enqueue()
    asyncio.run(work.using(retry=twice, key="k").aenqueue())
    app.enqueue_many([app.job("work", retry=twice), work.job(), work.using(retry=twice).job(covered=False)])
    parent.enqueue()
    queue.drain()
    ends = [(job.state, job.attempts) for job in queue.jobs(work)]
    assert sorted(ends) == [("failed", 1), *[("failed", 2)] * 4, ("queued", 1)]
    assert last.count(True) == 4


@pytest.mark.parametrize(
    ("declare", "remedy"),
    [
        (lambda task: Retry(on=[OSError]), "a tuple of them"),
        (lambda task: Retry(not_on=OSError()), "an exception class"),
        (lambda task: Retry(on=(OSError, "KeyError")), "an exception class"),
        (lambda task: Retryable("busy", after=-1), "from 0"),
        (lambda task: Retryable("busy", after="30"), "seconds or a timedelta"),
        (lambda task: Retryable("busy", after=float("nan")), "seconds or a timedelta"),
        (lambda task: task.using(timeout=0), "above 0"),
        (lambda task: task.using(retry=3), r"Retry\(attempts=5\)"),
        (lambda task: task.using(retry=Retry(on=KeyError)), "give them to @app.task"),
        (lambda task: surefoot.App().job("work", retry=Retry(not_on=KeyError)), "give them to @app.task"),
        (lambda task: surefoot.App().task("a", guarantee="at_most_once")(task.fn).using(retry=Retry()), "leave it out"),
    ],
)
def test_a_bad_option_is_refused_where_it_is_declared(app, declare, remedy):
    task = app.task("work", retry=NETWORK)(lambda ctx: None)
    task.using(retry=Retry(attempts=9, on=NETWORK.on, not_on=NETWORK.not_on))
    with pytest.raises(surefoot.InvalidInput, match=remedy):
        declare(task)


def test_a_stand_in_is_told_these():
    ctx = StandIn(failures=2, is_last_attempt=True, meta={"user": 7}, arguments={"n": 1})
    assert (ctx.failures, ctx.is_last_attempt, ctx.meta, ctx.arguments) == (2, True, {"user": 7}, {"n": 1})
    assert json.dumps([StandIn().failures, StandIn().is_last_attempt, StandIn().meta]) == "[0, false, {}]"
