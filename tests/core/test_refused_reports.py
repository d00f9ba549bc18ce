"""A report that the database refuses ends its own job, and holds up no other."""

from typing import Any

import surefoot
from tests.support import effects, tasks
from tests.support.waiting import reaches, until
from tests.watch.scraping import Watched

APP = f"{__name__}:app"

app = surefoot.App()
scripted = tasks.declare("scripted", on=app)


@app.task("echo")
async def echo(ctx: surefoot.AsyncContext, value: Any) -> Any:
    return value


@app.task("pay", guarantee="at_most_once", isolated=False)
async def pay(ctx: surefoot.AsyncContext, value: Any) -> Any:
    return value


@app.task("report")
def report(ctx: surefoot.Context, message: str) -> str:
    ctx.progress(1, 1, message)
    return "done"


@app.task("misnamed", retry=surefoot.Retry(attempts=1))
def misnamed(ctx: surefoot.Context) -> None:
    exec(compile("raise ValueError", "caf\udce9.py", "exec"))


def refuse(site, table, condition):
    site.sql(
        "create or replace function no() returns trigger language plpgsql as $$ begin raise 'secret'; end $$;"
        f"create trigger no before insert on surefoot.{table} for each row when ({condition}) execute function no()"
    )


def test_a_refused_report_ends_its_job_alone(site):
    refuse(site, "outcome", "new.result::text ~ 'poison'")
    refuse(site, "event", "new.error ~ 'poison' or new.progress ~ 'poison'")
    healthy = [echo.job(number) for number in range(20)]
    handles = app.enqueue_many([*healthy, echo.job("poison"), *healthy])
    paid, retried = pay.enqueue("poison"), scripted.enqueue("raise|ok", "poison")
    failed, progressed, odd = scripted.enqueue("fail", "poison"), report.enqueue("poison"), misnamed.enqueue()
    log = site.burst(app=APP).log()

    ends = [(info.state, info.error_code) for info in (handle.info() for handle in (handles[20], paid, failed, odd))]
    assert ends == [
        ("failed", "bad_result"),
        ("uncertain", "bad_result"),
        ("failed", "bad_report"),
        ("failed", "error"),
    ]
    assert "SQLSTATE P0001" in handles.pop(20).info().error
    assert [handle.result(0) for handle in handles] == [*range(20)] * 2
    assert (retried.result(0), progressed.result(0)) == (2, "done")
    assert log.count("outcome=succeeded") == 42
    assert "secret" not in log


def test_a_worker_that_cannot_store_outcomes_is_not_ready_and_loses_none(site):
    stuck = echo.enqueue("kept")
    refuse(site, "outcome", f"new.id = '{stuck.id}'")
    watched = Watched(site, app=APP, wait=False)
    watched.becomes("outcomes_not_stored")
    assert echo.enqueue(1).result(30) == 1
    site.sql("drop trigger no on surefoot.outcome")
    assert stuck.result(30) == "kept"
    watched.becomes("ok")

    with site.connect() as conn:
        conn.execute("lock table surefoot.retention_queue in share mode")
        held = echo.enqueue("held")
        until(lambda: watched.get("/health/ready") == (503, "outcomes_not_stored\n"))
    reaches(held, "succeeded")
    watched.becomes("ok")


def test_a_refused_rescue_ends_its_job_alone(site):
    refused, *others = [scripted.enqueue("gate|ok") for _ in range(4)]
    doomed = site.worker("--lease", 2, app=APP)
    site.await_states(running=4)
    doomed.kill()
    refuse(site, "event", f"new.job_id = '{refused.id}' and new.error_code = 'lost'")
    site.worker(app=APP)
    effects.open_gate()
    assert reaches(refused, "failed", 20).error_code == "bad_report"
    site.await_states(failed=1, succeeded=3)
    assert [handle.info().attempts for handle in others] == [2, 2, 2]


def test_a_refused_end_of_a_run_that_its_worker_does_not_know_holds_up_no_other(site):
    site.worker(app=APP)
    strays = [echo.using(delay=3600).enqueue(number) for number in range(2)]
    refuse(site, "event", f"new.job_id = '{strays[0].id}' and new.error_code = 'restored'")
    ids = [stray.id for stray in strays]
    site.sql(
        "with due as (delete from surefoot.scheduled) "
        "insert into surefoot.running (token, ids, worker_id, started_at, attempt, kind, queue, plain, limited, span) "
        "select -1, %s, id, now(), 1, 'echo', 'default', true, false, '(,)' from surefoot.worker",
        ids,
    )
    assert reaches(strays[0], "uncertain", 20).error_code == "bad_report"
    assert (strays[1].info().state, strays[1].info().error_code) == ("queued", "restored")
