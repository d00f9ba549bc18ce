"""Declaring batches, and running them under the testing helpers."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

import psycopg
import pytest

import surefoot
from surefoot import BatchContext, InvalidInput
from tests.support.sealing import keys, use

__all__ = ["keys"]


@dataclass
class Page:
    number: int


def takes_pages(ctx, items: list[Page]): ...
def takes_one(ctx, item: Page): ...
def takes_two(ctx, items: list[Page], model: str): ...
def returns_one(ctx, items: list[Page]) -> int: ...


@pytest.mark.parametrize(
    ("options", "fn", "message"),
    [
        *(({"size": size}, takes_pages, "size must be a whole number from 1") for size in (0, True, 1.5, 10_001)),
        *(({"wait": wait}, takes_pages, "wait must be seconds") for wait in (-1, None, float("nan"), "1s")),
        ({"sise": 5}, takes_pages, "did you mean 'size'"),
        ({"guarantee": "at_most_once", "retry": surefoot.Retry()}, takes_pages, "cannot have retry"),
        ({}, takes_one, r"annotate `item` as in `list\[Page\]`"),
        ({}, takes_two, "the context and one list"),
        ({}, returns_one, "must return a list"),
    ],
)
def test_bad_declarations_are_refused(app, options, fn, message):
    with pytest.raises(InvalidInput, match=message):
        app.batch("bad", **options)(fn)
    assert not app.tasks


def test_items_and_results_keep_their_types_and_drain_does_not_wait(app, queue):
    @app.batch("turn", size=2, wait=3600)
    def turn(ctx: BatchContext, pages: Sequence[Page]) -> list[Page | ValueError | None]:
        ctx.progress(len(pages))
        return [Page(page.number + 1) if page.number else ValueError("blank") for page in pages]

    with pytest.raises(InvalidInput, match="item"):
        turn.enqueue("no page")
    first, blank, last = (turn.enqueue(Page(number)) for number in (1, 0, 5))
    assert first.info().payload == {"item": {"number": 1}}
    runs = queue.drain(limit=1)
    assert [(run.job.id, type(run.exception)) for run in runs] == [(first.id, type(None)), (blank.id, ValueError)]
    assert first.result(0) == Page(2)
    assert (first.info().progress["done"], blank.info().progress) == (2, None)  # it is queued for its next run
    queue.drain()
    assert (last.result(0), blank.info().state) == (Page(6), "queued")
    queue.advance(10)
    with pytest.raises(ValueError, match="blank"):
        queue.drain(raise_errors=True)


def test_verdicts_that_are_raised_or_returned(app, queue):
    @app.batch("judge", retry=surefoot.Retry(attempts=1))
    def judge(ctx: BatchContext, items: list[str]) -> list[int]:
        if "snooze" in items:
            raise surefoot.Snooze(60)
        if "fail" in items:
            raise surefoot.Fail("refused")
        return [surefoot.Snooze(60) if item == "later" else 1 for item in items if item != "dropped"]

    snoozed = [judge.using(tenant="a").enqueue(item) for item in ("snooze", "x")]
    others = [judge.enqueue(item) for item in ("x", "fail", "later", "dropped", "y")]
    queue.drain()
    assert [(job.info().state, job.info().attempts) for job in snoozed] == [("queued", 1)] * 2
    assert [(job.info().state, job.info().error_code) for job in others] == [
        *[("succeeded", None), ("failed", "refused"), ("queued", None), ("failed", "bad_result"), ("succeeded", None)]
    ]


def test_jobs_of_one_lock_are_in_batches_of_their_own_in_order(app, queue):
    seen = []
    batch = app.batch("locked")(lambda ctx, items: seen.append(items))
    app.enqueue_many(batch.using(lock=item[0]).job(item) for item in ("a1", "a2", "b1", "a3"))
    queue.drain()
    assert seen == [["a1", "b1"], ["a2"], ["a3"]]


def test_a_batch_counts_once_for_a_rate(app, queue):
    seen = []
    declare = app.batch("rated", size=3, limits=[surefoot.Limit("calls", rate="2/hour")])
    app.enqueue_many(map(declare(lambda ctx, items: seen.append("".join(items))).job, "abcdefg"))
    queue.drain()
    assert seen == ["abc", "def"]


def test_middleware_wraps_the_call_and_children_stay_inside_its_boundaries(app, queue, keys, monkeypatch):
    use(monkeypatch, keys.worker)
    seen = []

    @app.middleware
    def watch(ctx):
        seen.append((ctx.kind, ctx.arguments, ctx.meta, (yield)))

    child = app.task("child")(lambda ctx: None)

    @app.batch("parent")
    def parent(ctx: BatchContext, words: list[str]) -> list[str]:
        child.enqueue()
        return [f"{word} {job.meta['user']}" for word, job in zip(words, ctx.jobs, strict=True)]

    parent.using(tenant="t", meta={"user": 1, "app": "x"}).enqueue("open")
    secret = parent.using(tenant="t", meta={"user": 2, "app": "x"}, encrypted=True).enqueue("secret")
    queue.drain()
    assert seen[0] == ("parent", {"words": ["open", "secret"]}, {"app": "x"}, ["open 1", "secret 2"])
    assert secret.result(0) == "secret 2"
    [made] = queue.jobs(child)
    assert (made.tenant, made.meta, made.sealed) == ("t", {"app": "x"}, True)
    with psycopg.connect(queue.url) as conn:
        assert conn.execute("select count(*) from surefoot.outcome where result::text like '%secret%'").fetchone() == (
            0,
        )


def test_a_worker_in_the_process_runs_batches(app, site):
    batch = app.batch("sizes", size=3, wait=3600)(lambda ctx, items: [len(items)] * len(items))

    async def main():
        async with app.worker():
            return [await job.aresult(30) for job in await app.aenqueue_many(map(batch.job, "abc"))]

    assert asyncio.run(main()) == [3, 3, 3]


def test_a_batch_is_eager_and_can_be_gathered_and_crashed(app, queue):
    sizes = []

    @app.batch("double", wait=3600)
    async def double(ctx: surefoot.AsyncBatchContext, items: list[int]) -> list[int]:
        await asyncio.sleep(0)
        sizes.append(len(items))
        return [2 * item for item in items]

    @app.task("total")
    def total(ctx: surefoot.Context) -> int:
        return sum(ctx.gather("parts", [double.job(n) for n in range(4)]))

    handle = total.enqueue()
    queue.crash(double)
    assert [run.crashed for run in queue.drain()] == [False, *[True] * 4]
    queue.drain()
    assert handle.result(0) == 12
    app.eager = True
    assert double.enqueue(4).result(0) == 8
    assert [job.result(0) for job in app.enqueue_many([double.job(1), double.job(2)])] == [2, 4]
    assert sizes == [4, 4, 1, 2]
