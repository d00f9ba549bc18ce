"""Cron schedules."""

import asyncio
import contextlib
import itertools
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

import surefoot
from surefoot._app.manifest import publish, schedule_specs
from surefoot._client.cron import next_tick
from surefoot._db.session import blocking
from surefoot._worker.supervisor.scheduler import Scheduler
from tests.support.servers import skewed
from tests.support.waiting import throughout, until

ZONE = ZoneInfo("America/Los_Angeles")
EVERY_TWO_SECONDS = "*/2 * * * * *"


def ticks(expression, day, lateness):
    """Three local days of ticks, each fired `lateness` after it was due."""
    found, since = [], datetime.combine(day - timedelta(days=1), datetime.min.time(), ZONE).astimezone(UTC)
    end = datetime.combine(day + timedelta(days=2), datetime.min.time(), ZONE)
    while (tick := next_tick(expression, ZONE.key, since)) < end:
        found.append(tick)
        since = tick + lateness
    return found


@pytest.mark.parametrize("lateness", [timedelta(0), timedelta(milliseconds=3), timedelta(minutes=45)])
@pytest.mark.parametrize("day", [datetime(2027, 3, 14).date(), datetime(2027, 11, 7).date()])
@pytest.mark.parametrize("seconds", ["", "0 ", "20 "])
def test_clock_changes_neither_skip_nor_double(seconds, day, lateness):
    hourly = ticks(f"{seconds}0 * * * *", day, lateness)
    assert {later - earlier for earlier, later in itertools.pairwise(hourly)} == {timedelta(hours=1)}
    for hour, minute in (1, 30), (2, 30), (12, 0):
        daily = [tick.astimezone(ZONE) for tick in ticks(f"{seconds}{minute} {hour} * * *", day, lateness)]
        assert [tick.date() - day for tick in daily] == [timedelta(days=n) for n in (-1, 0, 1)]
        on_the_day = (3, 0) if (day.month, hour) == (3, 2) else (hour, minute)
        assert [(tick.hour, tick.minute) for tick in daily] == [(hour, minute), on_the_day, (hour, minute)]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("0 9 * * sat-sun", "Sat 09:00:00, Sun 09:00:00, Sat 09:00:00"),
        ("0 9 * * SUN-SUN", "Sun 09:00:00, Sun 09:00:00, Sun 09:00:00"),
        ("@midnight", "Tue 00:00:00, Wed 00:00:00, Thu 00:00:00"),
        ("*/20 * * * * *", "Mon 00:00:20, Mon 00:00:40, Mon 00:01:00"),
        ("10,50 0 0 * * *", "Mon 00:00:10, Mon 00:00:50, Tue 00:00:10"),
    ],
)
def test_the_ticks_of_an_expression(expression, expected):
    tick = datetime(2029, 1, 1, tzinfo=UTC)
    assert [f"{(tick := next_tick(expression, 'UTC', tick)):%a %T}" for _ in range(3)] == expected.split(", ")


@pytest.mark.parametrize(
    ("expression", "tz", "message"),
    [
        ("every day", "UTC", 'such as "0 2'),
        ("61 * * * *", "UTC", 'such as "0 2'),
        ("0 0 30 2 *", "UTC", 'such as "0 2'),
        (5, "UTC", 'such as "0 2'),
        ("0 2 * * *", "Berlin", "Europe/Berlin"),
        ("0 2 * * *", "../etc", "Europe/Berlin"),
        ("0 2 * * *", "Europe", "Europe/Berlin"),
    ],
)
def test_an_unreadable_schedule_shows_a_valid_form(expression, tz, message):
    app = surefoot.App()
    with pytest.raises(surefoot.InvalidInput, match=message):
        app.cron("s", expression, app.job("t"), tz=tz)


def deploy(site, version, **schedules):
    lines = ["import surefoot", "app = surefoot.App()", "tick = app.task('tick')(lambda ctx, name: None)"]
    lines += [f"app.cron({name!r}, {expression!r}, tick.job({name!r}))" for name, expression in schedules.items()]
    folder = site.folder / version
    folder.mkdir()
    (folder / "scheduled.py").write_text("\n".join(lines))
    return {"app": "scheduled:app", "env": {"PYTHONPATH": str(folder)}}


@pytest.fixture
def site(site):
    """Notes for each job when its schedule fired."""
    site.sql(
        "create table firing (name text, at timestamptz);"
        "create function note() returns trigger language plpgsql as $$ begin"
        "  insert into public.firing select name, fired_at from surefoot.schedule where name = new.payload ->> 'name';"
        "  return null; end $$;"
        "create constraint trigger note after insert on surefoot.job initially deferred "
        "for each row execute function note()"
    )
    return site


def fired(site, name):
    """The two-second period in which each job was made."""
    query = "select floor(extract(epoch from at) / 2)::bigint from firing where name = %s"
    return sorted(period for (period,) in site.sql(query, name))


def await_ticks(site, name, count):
    wanted = len(fired(site, name)) + count
    until(lambda: len(fired(site, name)) >= wanted)


def is_once_each(periods):
    """There may be gaps: ticks that a stall has made late collapse into one."""
    return len(set(periods)) == len(periods)


def test_no_tick_fires_twice_as_workers_are_killed_around_it(site):
    code = deploy(site, "only", s=EVERY_TWO_SECONDS)
    workers = site.workers(4, **code)
    for offset in -0.02, 0, 0.02:
        time.sleep((offset - time.time()) % 2)
        workers.pop().kill()
    await_ticks(site, "s", 1)
    assert is_once_each(fired(site, "s"))


def test_a_tick_outlives_the_worker_that_dies_while_firing_it(site):
    code = deploy(site, "only", s="0 0 1 1 *")
    site.command("migrate", code["app"], env=code["env"])
    site.sql("update surefoot.schedule set declared_at = now() - interval '5 years'")
    with site.connect() as holder:
        holder.execute("lock table firing")
        dying = site.worker(wait=False, **code)
        [(session,)] = until(lambda: site.sql("select pid from pg_locks where not granted"))
        site.worker(**code)
        dying.kill()
        assert site.value("select pg_terminate_backend(%s, 30000)", session)
    site.await_states(succeeded=1)


def test_ticks_missed_in_an_outage_collapse_to_one(site):
    code = deploy(site, "only", s="0 0 1 1 *")
    site.burst(**code)
    assert fired(site, "s") == []  # a new schedule has missed nothing
    site.sql("update surefoot.schedule set declared_at = now() - interval '5 years'")
    site.burst(**code)
    site.burst(**code)
    assert site.states() == {"succeeded": 1}


def test_a_deploy_doubles_no_tick_restarts_no_schedule_and_ends_what_left_the_code(site):
    old = site.worker(**deploy(site, "old", kept=EVERY_TWO_SECONDS, gone=EVERY_TWO_SECONDS, changed=EVERY_TWO_SECONDS))
    until(lambda: fired(site, "kept") and fired(site, "gone"))
    declared = "select declared_at from surefoot.schedule where name = 'kept'"  # ticks before this are dropped
    before = site.value(declared)
    site.worker(**deploy(site, "new", kept=EVERY_TWO_SECONDS, changed="0-58/2 * * * * *"))
    await_ticks(site, "kept", 2)
    old.stop()
    gone = fired(site, "gone")
    await_ticks(site, "changed", 2)
    assert site.value(declared) == before
    assert is_once_each(fired(site, "kept"))
    assert is_once_each(fired(site, "changed"))
    assert fired(site, "gone") == gone != []
    assert site.sql("select name from surefoot.list_schedules()") == [("changed",), ("kept",)]


def test_apps_that_give_one_name_to_different_kinds_each_get_their_ticks(site):
    def fire(path, kind):
        """Deploy this code, and return the kinds that it fires."""
        specs = specs_of(kind)
        blocking(publish(pool, path, [], specs, awaited=False))
        return fire_without_publishing(path, kind)

    def fire_without_publishing(path, kind):
        before = site.value("select count(*) from surefoot.jobs")
        asyncio.run(Scheduler(pool, path, specs_of(kind), lambda: None).fire())
        return [kind for (kind,) in site.sql("select kind from surefoot.jobs order by id offset %s", before)]

    def specs_of(kind):
        code = surefoot.App()
        code.cron("nightly", "@yearly", code.job(kind))
        return schedule_specs(code)

    def tick():
        site.sql("update surefoot.schedule set declared_at = now() - interval '5 years', fired_at = null")

    with contextlib.closing(surefoot.App(site.url)) as app:
        pool = app.client.database.blocking
        assert fire("shop:app", "bill") + fire("crm:app", "mail") == []
        tick()
        assert fire("crm:app", "mail") + fire("shop:app", "bill") == ["mail", "bill"]

        # A rolling deploy that renames the kind, its rollback, and one that moves the app.
        for old, new in itertools.pairwise(
            [("crm:app", "mail"), ("crm:app", "send"), ("crm:app", "mail"), ("sales:app", "mail")]
        ):
            tick()
            assert fire(*new) + fire_without_publishing(*old) == [new[1]]
            tick()
            assert fire_without_publishing(*old) + fire_without_publishing(*new) == [old[1]]
            assert fire_without_publishing("shop:app", "bill") == ["bill"]

        assert app.pause_schedule("nightly (crm:app)")
        tick()
        assert fire("sales:app", "mail") + fire("shop:app", "bill") == ["bill"]
        blocking(publish(pool, "sales:app", [], [], awaited=False))
        assert [(each.name, each.kind) for each in app.list_schedules()] == [("nightly", "bill")]


@pytest.mark.parametrize("offset", ["+400d", "-400d"])
def test_schedules_go_by_the_databases_clock(site, offset):
    code = deploy(site, "only", often=EVERY_TWO_SECONDS, yearly="0 0 1 7 *")
    code["env"] |= skewed(offset)
    site.worker(**code)
    await_ticks(site, "often", 2)
    assert is_once_each(fired(site, "often"))
    throughout(0.1, lambda: fired(site, "yearly") == [])


def test_schedules_whose_coalesce_names_are_held_wait_alone(site):
    code = deploy(site, "only", free="* * * * * *")
    with (site.folder / "only" / "scheduled.py").open("a") as file:
        file.write("\nfor n in 'abcd': app.cron(n, '@yearly', tick.using(coalesce=n).job(n))")
    site.command("migrate", code["app"], env=code["env"])
    site.sql("update surefoot.schedule set declared_at = now() - interval '5 years'")
    app = surefoot.App()
    with site.connect() as conn:
        for name in "abcd":
            app.enqueue("tick", {"name": "by hand"}, coalesce=name, delay=3600, conn=conn)
        site.worker(**code)
        await_ticks(site, "free", 2)
        app.enqueue("tick", {"name": "plain"}).result(10)
        conn.rollback()
    until(lambda: [len(fired(site, name)) for name in "abcd"] == [1] * 4)
