"""Many workers: few connections each, and duties that a few do for all."""

import asyncio
import secrets

import pytest
from psycopg.conninfo import make_conninfo

import surefoot
from surefoot._db import runs
from surefoot._db.link import BlockingLink
from surefoot._db.session import blocking
from surefoot._worker.database.connections import SharedPool
from surefoot._worker.runner.housekeeping import _sweep_some_files
from surefoot.files import Files
from tests.support import effects, tasks
from tests.support.leases import kill_and_expire
from tests.support.servers import free_port
from tests.support.waiting import until
from tests.watch.scraping import Endpoints


class Fleet:
    """Workers that exist only as rows, and renew when they are told to."""

    def __init__(self, site, conn):
        self._site, self._session = site, BlockingLink(conn)
        self.ids = []

    def add(self, count):
        for _ in range(count):
            self.ids.append(secrets.randbits(63))
            blocking(runs.register(self._session, self.ids[-1], 600, "host", 0, [], []))
        self._site.sql("update surefoot.worker set renewed_at = 'infinity'")

    def renew(self, number, team="a", load=0.0):
        renewal = blocking(runs.renew(self._session, self.ids[number], team, load))
        self.set(number, "renewed_at = 'infinity'")  # however slow the test is
        return renewal

    def set(self, number, change):
        self._site.sql(f"update surefoot.worker set {change} where id = %s", self.ids[number])


@pytest.fixture
def fleet(site):
    with site.connect(autocommit=True) as conn:
        yield Fleet(site, conn)


def test_two_of_each_team_watch_and_two_of_all_do_the_maintenance(fleet):
    fleet.add(8)
    renewals = [fleet.renew(number, team) for number, team in enumerate("aaaabbbc")]
    assert [number for number, renewal in enumerate(renewals) if renewal.watches] == [0, 1, 4, 5, 7]
    assert [number for number, renewal in enumerate(renewals) if renewal.does_maintenance] == [0, 1]
    assert not any(renewal.sees_lapse for renewal in renewals)

    fleet.set(0, "renewed_at = now() - interval '3 s'")
    assert fleet.renew(2)[2:] == (True, True, False)
    fleet.set(0, "lease = '0 s', renewed_at = now()")
    assert fleet.renew(3).sees_lapse


def test_a_busy_worker_watches_until_idle_ones_have_taken_over(fleet):
    fleet.add(3)
    assert [fleet.renew(number).watches for number in range(3)] == [True, True, False]
    assert fleet.renew(0, load=0.5).watches
    assert fleet.renew(2).watches
    assert not fleet.renew(0, load=0.5).watches


def connections(site):
    return site.value(
        "select count(*) from pg_stat_activity"
        " where datname = current_database() and starts_with(application_name, 'surefoot')"
    )


def test_a_worker_holds_two_connections_when_idle_and_three_when_busy(site):
    site.sql("select surefoot.enqueue(%s, '{}') from generate_series(1, 3000)", tasks.echo.kind)
    port, counts = free_port(), []
    site.worker("--health", f"127.0.0.1:{port}")

    def is_drained():
        counts.append(connections(site))
        return site.value("select count(*) from surefoot.outcome") == 3000

    until(is_drained)
    assert sorted(counts)[len(counts) // 2] <= 3  # a stall of the machine may bring a fourth
    until(lambda: Endpoints(port).metrics() and connections(site) == 2)


def test_slow_calls_hold_up_no_other_for_long(site):
    pool, lock = SharedPool(site.url, patience=60), "select pg_advisory_xact_lock_shared(1)::text"

    async def sessions(calls):
        return {
            row[0] for [row] in await asyncio.gather(*[pool.fetch("select pg_backend_pid()") for _ in range(calls)])
        }

    async def scenario():
        site.sql("select pg_advisory_lock(1)")
        stuck = [asyncio.create_task(pool.background.fetch(lock)) for _ in range(3)]
        await asyncio.sleep(0)
        second = await sessions(1)
        assert site.value("select count(*) from pg_locks where locktype = 'advisory' and not granted") <= 1
        stuck.append(asyncio.create_task(pool.fetch(lock)))
        await asyncio.sleep(0)
        assert len(await sessions(5) - second) == 1
        site.sql("select pg_advisory_unlock(1)")
        await asyncio.gather(*stuck)
        pool.sever()

    asyncio.run(asyncio.wait_for(scenario(), 30))


def test_only_calls_that_keep_meeting_while_there_are_jobs_get_a_second_connection(site, monkeypatch):
    monkeypatch.setattr("surefoot._worker.database.connections._SLOW", 60)
    monkeypatch.setattr("surefoot._worker.database.connections._LATELY", 60)

    async def sessions_for(calls, has_jobs):
        pool = SharedPool(site.url, patience=60, has_jobs=lambda: has_jobs)
        answers = await asyncio.gather(*[pool.fetch("select pg_backend_pid()") for _ in range(calls)])
        pool.sever()
        return len({row for [row] in answers})

    assert [asyncio.run(sessions_for(*case)) for case in [(20, False), (3, True), (6, True)]] == [1, 1, 2]


def watchers(site):
    return {pid for (pid,) in site.sql("select pid from surefoot.worker where watches")}


def test_a_worker_that_stands_by_does_little_and_misses_nothing(site, fleet):
    site.sql(f"alter database {site.database} set track_functions = pl")
    first = site.worker()
    team = until(lambda: site.value("select team from surefoot.worker"))
    fleet.add(6)  # they come first, and do nothing
    site.sql("update surefoot.worker set steady_since = '-infinity', watches = true where pid = 0")
    site.sql("update surefoot.worker set team = %s, load = 0 where pid = 0", team)
    until(lambda: first.pid not in watchers(site))

    def calls():
        return dict(site.sql("select funcname, calls from pg_stat_user_functions"))

    until(lambda: calls().get("glance", 0) >= 3)
    before = calls()
    until(lambda: calls()["glance"] >= before["glance"] + 3)
    grown = {name: calls().get(name, 0) - before.get(name, 0) for name in ("advance", "rescue", "retain")}
    assert sum(grown.values()) <= 2, grown  # where a lone worker makes four calls a second
    assert not site.value("select surefoot.someone_listens()")

    handles = [tasks.add.enqueue(1), tasks.add.using(lock="a").enqueue(1), tasks.add.using(delay=0.5).enqueue(1)]
    assert [handle.result(15) for handle in handles] == [2] * 3

    handle = tasks.plain.enqueue("gate|ok")
    effects.await_recorded("start")
    second = site.worker()
    kill_and_expire(first, site.sql)
    assert handle.result(15) == 2
    assert second.pid not in watchers(site)


def test_a_sweep_takes_a_read_only_database_for_an_outage(site, tmp_path):
    app = surefoot.App(make_conninfo(site.url, options="-c default_transaction_read_only=on"))
    app.client.files = Files(str(tmp_path / "store"))
    app.files.put(b"x", expires=0)
    with pytest.raises(surefoot.DatabaseUnavailable, match="read-only"):
        blocking(_sweep_some_files(app))


def test_sweeping_files_connects_only_if_one_is_due(site, tmp_path):
    app = surefoot.App(site.url)
    app.client.files = Files(str(tmp_path / "store"))
    app.files.put(b"x", expires=3600)
    blocking(_sweep_some_files(app))  # the first tells the store that this database uses it
    until(lambda: connections(site) == 0)
    app.client.database.blocking.has_connected = False
    blocking(_sweep_some_files(app))
    assert not app.client.database.blocking.has_connected

    due = app.files.put(b"x", expires=0.01)
    until(lambda: blocking(_sweep_some_files(app)) is not None and not (tmp_path / "store" / due.path).exists())
    assert app.client.database.blocking.has_connected
    until(lambda: connections(site) == 0)
