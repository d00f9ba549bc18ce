"""The pages on guarantees, tasks, enqueueing, SQL, workers and architecture."""

import re
import runpy

import psycopg
import pytest

import surefoot
from tests.support.site import ROOT
from tests.support.waiting import reaches


def test_guarantees(open_page):
    page = open_page("docs/guarantees.md")
    page.worker()
    page.run("pay.enqueue")
    assert page["handle"].info().attempts == 1
    assert reaches(page["pay"].enqueue(cents=0), "failed").error_code == "bad_amount"


def test_tasks(open_page, site):
    page = open_page("docs/tasks.md")
    worker = page.worker()
    page.run("invoice.enqueue")

    page.tasks.fetch.enqueue()
    worker.logs("fetch is failed after 3 runs")

    page.run("create table")
    assert reaches(page.tasks.book.enqueue(200_000), "failed").error_code == "too_large"
    page.tasks.book.enqueue(700).result(30)
    assert site.sql("select cents from payment") == [(700,)]
    invoiced = site.sql("select payload ->> 'cents' from surefoot.jobs where kind = 'invoice' order by id")
    assert invoiced == [("500",), ("700",)]

    assert worker.stop() == 0
    lines = re.findall(r"INFO shop: (.*?)(?: job_id=.*)?\n", worker.log())
    assert lines[:3] + lines[-1:] == ["opening", "entering invoice", "leaving invoice", "closing"]
    assert lines.count("leaving fetch") == 3


def test_enqueueing(open_page):
    page = open_page("docs/enqueueing.md")
    page.worker()
    page.run("enqueue_many")
    assert (page["urgent"].info().priority, page["urgent"].info().tenant) == (5, "acme")
    assert (page["many"][999].result(30), page["by_name"].result(30)) == (1998, 6)

    page.run("conn.rollback()")
    with pytest.raises(surefoot.JobNotFound):
        page["dropped"].info()

    page.run("asyncpg")

    page.run("on_enqueue")
    page["current_user"].set(7)
    assert page["double"].using(meta={"source": "api"}).enqueue(n=1).info().meta == {"source": "api", "user": 7}


def test_sql(open_page, site):
    page = open_page("docs/sql.md")
    [(tea,)] = page.run("surefoot.enqueue")
    assert page.run("surefoot.enqueue") == [(tea,)]
    [(jam,)] = page.run("insert into")
    assert [page.run("surefoot.schedule(") for _ in range(2)] == [[(True,)], [(False,)]]
    page.worker()
    waiting = reaches(page.tasks.app.get(jam), "waiting")
    assert (waiting.queue, waiting.reason) == ("shop", "signal")

    assert page.run("surefoot.signal") == [(True,)]
    reaches(page.tasks.app.get(tea), "succeeded")
    assert page.run("select state") == [("succeeded", "tea to 1 High Street", None)]
    assert page.run("surefoot.signal") == [(False,)]

    for sqlstate, call in {
        "22023": "enqueue('order', '[]')",
        "22P02": "enqueue('order', '{')",
        "SF409": "enqueue('order', '{}', key => 'order-7')",
        "SF404": "signal(gen_random_uuid(), 'address')",
    }.items():
        with pytest.raises(psycopg.Error) as raised:
            site.sql(f"select surefoot.{call}")
        assert raised.value.sqlstate == sqlstate

    text = (ROOT / "docs/sql.md").read_text()
    for (column,) in site.sql("select attname from pg_attribute where attrelid = 'surefoot.jobs'::regclass"):
        assert f"`{column}`" in text


def test_workers(open_page, site):
    page = open_page("docs/workers.md")
    worker = page.worker("surefoot worker")
    assert len(worker.family()) == 3  # the supervisor, the forkserver and a runner
    handle = page.tasks.ping.enqueue()
    worker.logs(f"job {handle.id} ended")
    for line in page.block("INFO surefoot").code.splitlines():
        assert re.search(re.sub(r"\d+", r"\\d+", re.escape(line)).replace("ID", str(handle.id)), worker.log())
    assert worker.stop() == 0


def test_architecture_names_real_tables(site):
    tables = (ROOT / "docs/architecture.md").read_text().partition("## Claiming")[0]
    named = set(re.findall(r"`(\w+)`", tables))
    assert named
    assert named <= {name for (name,) in site.sql("select tablename from pg_tables where schemaname = 'surefoot'")}


def test_python_reference_has_every_public_name():
    text = (ROOT / "docs/python.md").read_text()
    assert [name for name in surefoot.__all__ if not re.search(rf"`@?{name}\b", text)] == []


def test_the_generated_references_are_up_to_date():
    """Generating them also fails if a public name has no docstring, or an option no help text."""
    for path, text in runpy.run_path(ROOT / "scripts/reference")["pages"]():
        assert path.read_text() == text, "run scripts/reference"
