import contextlib
import re
import signal
import uuid

import pytest

import surefoot
from surefoot._admin import bulk
from tests.cli import pipelines
from tests.cli.pipelines import app, charge, mail, review, risky, scripted
from tests.support import effects
from tests.support.sealing import Keys, use
from tests.support.waiting import reaches, until


def test_one_job_through_cancel_retry_and_delete(cli, site):
    job_id = scripted.enqueue().id
    assert "is queued" in cli.refuses("retry", job_id)
    assert "cancel it first" in cli.refuses("delete", job_id)
    assert "only an uncertain job" in cli.refuses("resolve", job_id, "failed")
    assert cli("cancel", job_id) == f"Cancelled job {job_id}.\n"
    assert "is cancelled" in cli.refuses("cancel", job_id)
    cli("retry", job_id)
    assert site.states() == {"queued": 1}
    cli("cancel", job_id)
    cli("delete", job_id)
    for command in "show", "watch", "retry", "cancel", "delete":
        assert "there is no job" in cli.refuses(command, job_id)
        assert "must be a UUID" in cli.refuses(command, "7")


def test_of_several_ids_a_refused_one_stops_no_other_and_a_mistyped_one_stops_all(cli, site):
    job_id = scripted.enqueue().id
    cli.refuses("cancel", job_id, "oops")
    assert site.states() == {"queued": 1}
    cli.refuses("cancel", uuid.uuid4(), job_id)
    assert site.states() == {"cancelled": 1}


def test_an_uncertain_job_runs_again_only_by_force(cli, site):
    first, _, _ = app.enqueue_many([risky.job("raise")] * 3)
    site.burst(app=pipelines.PATH)
    assert "force" in cli.refuses("retry", first.id)
    assert "add --force" in cli.refuses("retry", "--state", "uncertain", "--yes")
    assert cli("retry", "--all", "--yes") == "No failed or cancelled jobs match.\n"
    cli("retry", first.id, "--force")
    assert cli("retry", "--all", "--force", "--yes") == "Retried 2 jobs.\n"
    assert site.states() == {"queued": 3}


def test_resolve(cli, site):
    paid, *others = charge.enqueue(), *app.enqueue_many([risky.job("raise")] * 2)
    site.worker(app=pipelines.PATH)
    site.await_states(uncertain=3)
    assert "did you mean 'succeeded'?" in cli.refuses("resolve", paid.id, "succeded")
    assert "no result" in cli.refuses("resolve", paid.id, "failed", "--result", 1)
    assert "not JSON" in cli.refuses("resolve", paid.id, "succeeded", "--result", "yes")
    assert cli("resolve", "succeeded", "--kind", "risky", "--result", 7, "--yes") == "Resolved 2 jobs.\n"
    cli("resolve", paid.id, "succeeded", "--result", 41)
    assert [handle.result(30) for handle in (paid, *others)] == [42, 7, 7]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--yes"], "say which jobs"),
        ([uuid.UUID(int=0), "--kind", "scripted", "--yes"], "say which jobs"),
        (["--all"], "cancel 2 queued, running or waiting jobs, and there is no terminal to ask: add --yes"),
        (["--state", "failed", "--yes"], "not to failed ones"),
    ],
)
def test_an_unclear_order_changes_nothing(cli, site, arguments, message):
    app.enqueue_many([scripted.job()] * 2)
    assert message in cli.refuses("cancel", *arguments)
    assert site.states() == {"queued": 2}


def test_batches_reach_every_match_and_keep_the_order_of_a_lock(cli, site, monkeypatch):
    monkeypatch.setattr(bulk, "_BATCH", 2)
    app.enqueue_many([scripted.using(lock="l").job(label=str(number)) for number in range(5)])
    mail.using(delay=99).enqueue()
    assert cli("cancel", "--kind", "scripted", "--tenant", "", "--yes").startswith("No ")
    assert cli("cancel", "--kind", "scripted", "--yes") == "Cancelled 5 jobs.\n"
    assert site.value("select count(distinct finished_at) from surefoot.jobs") == 3
    assert cli("retry", "--all", "--yes") == "Retried 5 jobs.\n"
    site.burst(app=pipelines.PATH)
    assert [start.label for start in effects.recorded("start")] == list("01234")
    assert cli("delete", "--all", "--yes") == "Deleted 5 jobs.\n"
    assert site.states() == {"queued": 1}


def test_delete_counts_families_and_reports_those_that_must_stay(cli, site):
    review.enqueue([]), review.enqueue(["fail", "ok"])
    busy = review.enqueue(["fail"])
    site.burst(app=pipelines.PATH)
    cli("retry", "--parent", busy.id, "--yes")
    done = cli.run("delete", "--all", "--yes")
    assert (done.returncode, done.stdout) == (1, "Deleted 1 of 2 jobs.\n")
    assert "descendants have ended" in done.stderr
    assert site.states() == {"waiting": 1, "failed": 1, "queued": 1}


def test_only_jobs_that_were_counted_and_still_match_are_touched(site, terminal):
    started, idle = risky.enqueue("gate"), mail.enqueue()
    asking = terminal("cancel", "--state", "queued")
    asking.shows("Cancel 2 queued jobs? [y/N]")
    late = mail.enqueue()
    site.worker("--queue", "default", app=pipelines.PATH)
    reaches(started, "running")
    asking.type("y\n")
    assert asking.wait() == 0
    asking.shows("Cancelled 1 of 2 jobs. 1 no longer matched.")
    effects.open_gate()
    assert (started.result(30), idle.info().state, late.info().state) == (1, "cancelled", "queued")


@pytest.mark.parametrize("answer", ["n\n", "\n", "\x04"])
def test_any_answer_but_yes_changes_nothing(site, terminal, answer):
    scripted.enqueue()
    asking = terminal("cancel", "--all")
    asking.shows("[y/N]")
    asking.type(answer)
    assert (asking.wait(), site.states()) == (1, {"queued": 1})


def test_ctrl_c_tells_how_far_it_got(site, terminal):
    *_, newest = app.enqueue_many([scripted.job()] * 2000)
    with site.connect() as conn:
        conn.execute("select from surefoot.job where id = %s for update", [newest.id])
        working = terminal("cancel", "--all", "--yes")
        until(lambda: site.sql("select 1 from pg_locks where not granted"))
        working.process.send_signal(signal.SIGINT)
        assert working.wait() == 130
    working.shows("Cancelled 1,000 of 2,000 jobs.")
    assert site.states() == {"cancelled": 1000, "queued": 1000}


def test_a_result_for_many_is_sealed_for_those_that_need_it(cli, site, monkeypatch):
    use(monkeypatch, Keys().worker)
    handles = [app.enqueue("pay", encrypted=encrypted) for encrypted in (True, False)]
    site.sql("select surefoot.finish(surefoot.withdraw(%s), 'uncertain', 'lost', null)", [each.id for each in handles])
    assert "Resolved 2 jobs" in cli("resolve", "succeeded", "--all", "--yes", "--result", '"plugh"')
    assert [handle.result(0) for handle in handles] == ["plugh", "plugh"]
    assert site.sql("select sealed from surefoot.jobs where result::text like '%plugh%'") == [(False,)]
    assert "plugh" in cli("show", handles[0].id)


def test_a_retry_from_a_step_and_what_a_job_waits_for(cli, site, surefoot_queue):
    ours = surefoot.App()

    @ours.task("draft")
    def draft(ctx):
        with contextlib.suppress(ValueError):
            ctx.step("parse", int, "x")
        ctx.wait_for(ctx.step("name", str, f"approve-{ctx.attempt}"))

    queue = surefoot_queue(ours)
    cli._monkeypatch.setenv("SUREFOOT_DATABASE_URL", queue.url)
    job_id = draft.enqueue().id
    for attempt, chosen in (1, [job_id]), (2, ["--kind", "draft", "--yes"]):
        queue.drain()
        assert cli.json("show", job_id)["waiting_for"]["signals"] == [f"approve-{attempt}"]
        cli("cancel", job_id)
        assert "no durable call named 'nope'" in cli.refuses("retry", job_id, "--from-step", "nope")
        cli("retry", *chosen, "--from-step", "name")
    queue.drain()
    assert re.search(r"waiting_for +signal 'approve-3'.*step parse .*try 1: ValueError", cli("show", job_id), re.S)
    assert cli.json("show", job_id)["steps"][0]["failures"][0]["error"].startswith("ValueError")
