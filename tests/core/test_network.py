"""Poolers, dead connections, lost answers and forks."""

import asyncio
import multiprocessing

import pytest

import surefoot
from tests.support import effects, tasks
from tests.support.proxy import Proxy
from tests.support.servers import pgbouncer
from tests.support.waiting import until


@pytest.fixture
def proxy(site):
    with Proxy(site.postgres.port) as proxy:
        yield proxy


def listeners(site):
    rows = site.sql("select pid from pg_stat_activity where datname = current_database() and query ~ 'foot[.]renew'")
    return {pid for (pid,) in rows}


def test_a_silent_listener_delays_no_job_and_is_replaced(site, proxy):
    site.worker(url=proxy.url(site.database))
    site.await_renewals()
    site.await_renewals()
    deaf = listeners(site)
    assert proxy.blackhole(when=b"listen surefoot") == 1
    assert tasks.add.enqueue(1).result(30) == 2
    until(lambda: listeners(site) - deaf)


def test_a_worker_exits_by_its_deadline_on_a_silent_network(site, proxy):
    tasks.plain.enqueue("gate")
    worker = site.worker("--grace", 1, url=proxy.url(site.database))
    effects.await_recorded("start")
    proxy.blackhole()
    worker.process.terminate()
    assert worker.wait(20) == 1  # before any statement of its gives up
    assert "could not be stored" in worker.log()


def test_a_worker_finds_its_way_back_after_a_silent_network(site, proxy):
    handle = tasks.plain.enqueue("gate")
    worker = site.worker("--lease", 3, url=proxy.url(site.database))
    effects.await_recorded("start")
    proxy.blackhole()
    effects.open_gate()
    worker.logs("renewing the lease failed")
    proxy.heal()
    assert handle.result(40) == 1
    assert tasks.add.enqueue(1).result(30) == 2


# By a parameter, since a statement's text is first sent only to prepare it.
@pytest.mark.parametrize("call", [b'"depth"', b"\0\0\0\4null"], ids=["claim", "result"])
def test_a_lost_answer_neither_strands_nor_repeats_a_job(site, proxy, call):
    worker = site.worker("--lease", 600, url=proxy.url(site.database))
    dropped = proxy.drop_answer(to=call)
    handle = tasks.echo.enqueue()
    assert dropped.wait(30)
    worker.logs(f"job {handle.id} ended outcome=succeeded")
    assert handle.info().attempts == worker.log().count(f"job {handle.id} started") == 1


@pytest.mark.parametrize("style", tasks.STYLES)
def test_after_a_commit_whose_answer_was_lost_the_stored_outcome_decides(site, proxy, style):
    tasks.create_ledger(site)
    worker = site.worker(url=proxy.url(site.database))
    dropped = proxy.drop_answer(to=b"commit\0")
    handle = tasks.scripted["transactional", style].enqueue()
    assert dropped.wait(30)
    worker.logs(f"job {handle.id} ended")
    assert handle.result(0) == 1
    assert tasks.ledger(site) == [("job", 1)]


@pytest.mark.parametrize("prepared_statements", [True, False])
def test_through_pgbouncer(site, prepared_statements):
    tasks.create_ledger(site)
    with pgbouncer(site.postgres, pool_size=2, prepared_statements=prepared_statements) as pooler:
        producer = surefoot.App(pooler.url(site.database))
        for i in range(100):
            kinds = [tasks.scripted[guarantee, tasks.STYLES[i % 2]].kind for guarantee in tasks.GUARANTEES]
            last = producer.enqueue_many([producer.job(kind, {"label": f"{kind} {i}"}) for kind in kinds])[-1]
        workers = site.workers(2, "--concurrency", 4, url=pooler.url(site.database))
        assert last.result(100) == 1
        site.await_states(succeeded=300)
        assert [worker.stop() for worker in workers] == [0] * 2
    assert len(effects.recorded("start")) == len({start.label for start in effects.recorded("start")}) == 300
    assert len(tasks.ledger(site)) == 100
    assert not any("failed" in worker.log() for worker in workers)


@pytest.mark.parametrize("style", tasks.STYLES)
def test_no_job_is_given_a_dead_connection(site, style):
    tasks.create_ledger(site)
    site.worker()
    task = tasks.scripted["transactional", style]
    assert task.enqueue().result(30) == 1
    site.sql(
        "select pg_terminate_backend(pid, 5000) from pg_stat_activity"
        " where datname = current_database() and pid <> pg_backend_pid()"
    )
    assert [handle.result(30) for handle in [task.enqueue() for _ in range(5)]] == [1] * 5


def test_a_producer_and_its_waiters_requeue_reopened_across_a_restart(private_site):
    private_site.worker()
    handle = tasks.plain.enqueue("gate")

    def downtime():
        with pytest.raises(surefoot.DatabaseUnavailable, match="check that it is running"):
            tasks.add.enqueue(1)
        with pytest.raises(TimeoutError):
            handle.result(0.2)

    private_site.restart_database(downtime)
    effects.open_gate()
    assert (handle.result(30), tasks.add.enqueue(1).result(30)) == (1, 2)


def test_everything_works_where_transactions_are_serializable_by_default(site):
    site.sql(f"alter database {site.database} set default_transaction_isolation = serializable")
    workers = site.workers(2)
    tasks.app.enqueue_many([tasks.aplain.using(lock=str(i % 50)).job("raise|ok") for i in range(300)])
    site.await_states(succeeded=300)
    assert not any("will be tried again" in worker.log() for worker in workers)


def _enqueue_and_wait(number):
    assert tasks.add.enqueue(number).result(30) == number + 1
    assert asyncio.run(tasks.add.aenqueue(number)).result(30) == number + 1


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_producer_works_after_fork(site):
    site.worker()
    _enqueue_and_wait(0)
    children = [multiprocessing.get_context("fork").Process(target=_enqueue_and_wait, args=[i]) for i in range(4)]
    for child in children:
        child.start()
    _enqueue_and_wait(9)
    for child in children:
        child.join(30)
    assert [child.exitcode for child in children] == [0] * 4
    _enqueue_and_wait(10)
