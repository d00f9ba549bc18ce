"""Counting what there is to do."""

from surefoot._db import jobs
from surefoot._db.session import blocking
from tests.flow import tasks
from tests.flow.tasks import app, free, one, two_each


def test_the_backlog_is_what_could_run_if_there_were_workers(site):
    site.command("migrate", f"{tasks.__name__}:app")

    def added_by(*new):
        before = site.value("select surefoot.backlog()")
        app.enqueue_many(new)
        return site.value("select surefoot.backlog()") - before

    assert added_by(*[free.job()] * 300) == 300
    assert added_by(free.using(delay=3600).job()) == 0
    assert added_by(*[free.using(lock="l").job()] * 5) == 1
    assert added_by(*[one.using(tenant=tenant).job() for tenant in "abc" * 5]) == 1
    assert added_by(*[two_each.using(tenant=tenant).job() for tenant in "abc" * 5]) == 6
    assert added_by(free.using(queue="other").job()) == 1
    assert site.value("select surefoot.backlog('other')") == 1
    site.sql("select surefoot.set_paused('other', true)")
    assert site.value("select surefoot.backlog('other')") == 0

    site.sql("update surefoot.scheduled set run_at = now() - interval '1 minute'")
    queues = {row.queue: row for row in blocking(jobs.backlog(app.client.database.blocking))}
    assert (queues["default"].ready, queues["default"].blocked, queues["other"].paused) == (332, 5, True)
    assert queues["default"].oldest_due >= 60


def test_every_table_can_be_published_for_change_capture(site):
    assert not site.sql(
        "select relname from pg_class c where relnamespace = 'surefoot'::regnamespace and relkind = 'r'"
        " and relpersistence = 'p' and relreplident <> 'f'"
        " and not exists (select from pg_index where indrelid = c.oid and indisprimary)"
    )
    assert not site.value("select surefoot.is_half_restored()")
