"""A project's own tests, which `test_django_testing.py` runs under pytest-django."""

import asyncio
from unittest import mock

import pytest
from django.conf import settings
from django.core import mail
from django.db import IntegrityError, connection, transaction
from django.test import TestCase, TransactionTestCase, override_settings

import surefoot
from surefoot.contrib.django import app
from surefoot.testing import django_queue
from tests.contrib.project import framework, plain
from tests.contrib.project.shop import tasks
from tests.contrib.project.shop.models import Entry
from tests.support import effects


def written(label):
    return Entry.objects.filter(label=label).count()


def status(result):
    result.refresh()
    return result.status


@app.task("greet")
def greet(ctx) -> None:
    mail.send_mail(settings.GREETING, tasks.backend_pid(), None, ["a@example.com"])


@app.task("count")
async def count(ctx, label: str) -> int:
    await ctx.sleep("nap", 60)
    await Entry.objects.acreate(label=label)
    return await Entry.objects.filter(label=label).acount()


@app.task("talk")
def talk(ctx) -> None:
    ctx.step("say", ctx.emit, "out", Entry.objects.count())
    ctx.emit("out", "end")


@app.task("careless", retry=surefoot.Retry(attempts=1))
def careless(ctx) -> None:
    entry = Entry.objects.create(label="careless")
    with transaction.atomic(durable=True):
        transaction.on_commit(lambda: Entry.objects.create(label="careless"))
    Entry.objects.create(id=entry.id)


class Draining:
    def setUp(self):
        self.queue = self.enterContext(django_queue())
        assert self.queue.jobs() == []

    @override_settings(GREETING="Hello")
    def test_mocks_settings_and_the_outbox_apply(self):
        handle = greet.enqueue()
        with mock.patch.object(tasks, "backend_pid", return_value="mocked"):
            self.queue.drain(raise_errors=True)
        assert [(sent.subject, sent.body) for sent in mail.outbox] == [("Hello", "mocked")]
        assert handle.result(0) is None

    def test_a_hook_and_a_middleware_carry_the_user_into_a_django_task(self):
        seen = []

        def watch(ctx):
            seen.append((ctx.meta, ctx.failures, ctx.is_last_attempt))
            yield

        self.enterContext(mock.patch.object(app.client, "on_enqueue", []))
        self.enterContext(mock.patch.object(app, "middlewares", [*app.middlewares]))
        app.on_enqueue(lambda job: job.meta.update(user=7))
        app.middleware(watch)
        tasks.third_time.enqueue()
        self.queue.drain()
        assert seen == [({"user": 7}, n, n == 2) for n in range(3)]

    def test_an_async_job_sees_the_tests_rows_and_time(self):
        Entry.objects.create(label="async")
        handle = count.enqueue("async")
        self.queue.drain(raise_errors=True)
        self.queue.advance(60)
        self.queue.drain(raise_errors=True)
        assert handle.result(0) == written("async") == 2

    async def test_an_async_test(self):
        result = await tasks.abook.aenqueue("awaited", False)
        await count.aenqueue("later")
        await self.queue.adrain(raise_errors=True)
        await result.arefresh()
        assert (result.status, await Entry.objects.acount()) == ("SUCCESSFUL", 1)

    def test_a_failed_statement_takes_nothing_else_with_it(self):
        careless.enqueue()
        [run] = self.queue.drain()
        assert isinstance(run.exception, IntegrityError)
        assert written("careless") == 2

    def test_a_transactional_job_commits_or_rolls_back(self):
        moves = ["savepoints", "raise", "duplicate", "raw commit", "left open"]
        with mock.patch.object(tasks, "_committed", written):
            results = [tasks.book.enqueue(move, "enqueue", move) for move in moves]
            self.queue.crash(tasks.book)
            assert self.queue.drain()[-1].crashed
            self.queue.drain()
        assert [status(result) for result in results] == ["SUCCESSFUL", *["FAILED"] * 4]
        assert [written(move) for move in moves] == [2, 0, 0, 0, 0]
        assert effects.recorded("hook")[-1].seen == 2
        assert len(self.queue.jobs(tasks.echo, state="succeeded")) == 1

    def test_the_session_outlasts_jobs_that_would_end_a_workers(self):
        pid = tasks.backend_pid()
        tasks.scratch.enqueue()
        self.queue.drain(raise_errors=True)
        assert tasks.backend_pid() == pid
        connection.cursor().execute("drop table scratch")

    def test_a_block_that_a_job_left_open_is_rolled_back(self):
        tasks.write.enqueue("open", leave_open=True)
        tasks.write.enqueue("after")
        self.queue.drain()
        assert (written("open"), written("after")) == (0, 1)

    def test_a_stream(self):
        handle = talk.enqueue()
        self.queue.drain(raise_errors=True)
        assert [chunk.value for chunk in handle.stream("out")] == [Entry.objects.count(), "end"]

    def test_a_plain_app(self):
        queue = self.enterContext(django_queue(plain.app))
        handle = plain.book.enqueue("plain")
        assert len(queue.drain()) == 3
        assert (handle.result(0), written("plain")) == ({"attempt": 3}, 1)

    def test_a_plain_apps_async_transactional_task(self):
        queue = self.enterContext(django_queue(plain.app))
        plain.abook.enqueue("")
        [run] = queue.drain()
        assert "use a TransactionTestCase" in run.job.error if isinstance(self, TestCase) else run.job.result == 0


class Eagerly:
    def setUp(self):
        self.enterContext(override_settings(SUREFOOT_EAGER=True))

    def test_a_job_runs_at_its_enqueue(self):
        def note(task_result, **_):
            effects.record("enqueued", id=task_result.id, status="READY", errors=[])

        framework.signals.task_enqueued.connect(note)
        result = tasks.echo.enqueue(1)
        assert result.return_value == [[1], {}]
        assert [each.what for each in effects.recorded(id=result.id)] == ["enqueued", "started", "finished"]
        assert tasks.native.enqueue("native").result(0) == Entry.objects.get().id

    def test_or_at_its_commit(self):
        with transaction.atomic():
            with transaction.atomic():
                kept = tasks.write.enqueue("kept")
            with transaction.atomic():
                tasks.write.enqueue("undone")
                transaction.set_rollback(True)
            assert kept.status == "READY"
        assert (written("kept"), written("undone")) == (1, 0)

    def test_a_cursor_of_the_callers_stays_open(self):
        Entry.objects.bulk_create([Entry(label="old") for _ in range(3)])
        for _ in Entry.objects.filter(label="old").iterator(1):
            tasks.write.enqueue("new")
        assert written("new") == 3

    async def test_in_an_async_test(self):
        await tasks.native.aenqueue("native")
        effects.open_gate("eager")
        result = await asyncio.wait_for(tasks.awrite.aenqueue("eager"), 60)
        assert (result.status, await Entry.objects.acount()) == ("SUCCESSFUL", 2)


class TestDraining(Draining, TestCase):
    pass


class TestDrainingWithCommits(Draining, TransactionTestCase):
    pass


class TestEagerly(Eagerly, TestCase):
    pass


class TestEagerlyWithCommits(Eagerly, TransactionTestCase):
    pass


def test_the_fixture_shares_djangos_database(surefoot_queue, db, settings, mailoutbox):
    queue, settings.GREETING = surefoot_queue(app), "Hi"
    with transaction.atomic():
        tasks.write.enqueue("undone")
        transaction.set_rollback(True)
    greet.enqueue()
    with mock.patch.object(tasks, "backend_pid", return_value=""):
        assert len(queue.drain(raise_errors=True)) == 1
    assert [sent.subject for sent in mailoutbox] == ["Hi"]


@pytest.mark.parametrize("_", [pytest.param(n, marks=pytest.mark.django_db(transaction=n > 0)) for n in range(3)])
def test_the_fixture_with_an_eager_plain_app(surefoot_queue, _):
    assert surefoot_queue(plain.app, eager=True).jobs() == []
    with transaction.atomic():
        handle = plain.book.enqueue("plain")
        assert written("plain") == 0
    assert (handle.result(0), written("plain")) == ({"attempt": 3}, 1)
