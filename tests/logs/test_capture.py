"""`capture_logs` keeps the last lines of each run with its job."""

import json
import logging
import subprocess
import sys

import pytest

import surefoot
from surefoot._client import encryption
from surefoot._db.session import blocking
from surefoot.sealing.pairs import new_private_key, public_key_of
from tests.support import effects, tasks
from tests.support.waiting import reaches, until

APP = f"{__name__}:app"
app = surefoot.App()
log = logging.getLogger("shop")


def talk(ctx: surefoot.Context, text: str, lines: int = 1, then: str = "ok") -> None:
    for number in range(1, lines + 1):
        log.info("%s %d", text, number)
    tasks.act(then, "talk")


def declare(kind, attempts=1, capture_logs=True, **options):
    return app.task(kind, capture_logs=capture_logs, retry=surefoot.Retry(attempts, delay=0), **options)(talk)


plain, unheard, stubborn = declare("plain"), declare("unheard", capture_logs=False), declare("stubborn", attempts=7)
committing, isolated = declare("committing", guarantee="transactional"), declare("isolated", isolated=True)
sealed, fleeting = declare("sealed", encrypted=True), declare("fleeting", keep_content=0)
short_lived = declare("short_lived", keep=0)


def logs_of(handle):
    runs = blocking(encryption.read_logs(app.client.database.blocking, str(handle.id), awaited=False))
    return [(run.attempt, run.omitted, [line.partition(" INFO shop: ")[2] for line in run.lines]) for run in runs]


def test_each_run_keeps_its_own_last_lines_however_it_ends(site):
    neighbours = [plain.enqueue(f"job {number}", 2, "sleep:0.01") for number in range(5)]
    flood, long, odd = plain.enqueue("flood", 1000), plain.enqueue("x" * 10_000), plain.enqueue("a\nb\x1b[2J")
    again, crashed = stubborn.enqueue("again", then="raise"), isolated.enqueue("last words", then="kill")
    committed, silent = committing.enqueue("committed"), unheard.enqueue("unheard")
    site.burst(app=APP)

    assert list(map(logs_of, neighbours)) == [[(1, 0, [f"job {n} 1", f"job {n} 2"])] for n in range(5)]
    assert logs_of(flood) == [(1, 800, [f"flood {number}" for number in range(801, 1001)])]
    assert 3900 < len(logs_of(long)[0][2][0]) <= 4000
    assert logs_of(again) == [(attempt, 0, ["again 1"]) for attempt in range(3, 8)]
    assert logs_of(crashed) == [(1, 0, ["last words 1"])]
    assert logs_of(committed) == [(1, 0, ["committed 1"])]
    assert logs_of(silent) == []

    shown = site.command("show", odd.id).stdout.partition("Logs\n")[2]
    assert [line[:4] for line in shown.splitlines()] == ["  at", "  | ", "  | "]
    assert "\x1b" not in shown
    [run] = json.loads(site.command("show", flood.id, "--json").stdout)["logs"]
    assert (run["attempt"], run["omitted"], len(run["lines"])) == (1, 800, 200)


def test_lines_show_while_a_job_runs_and_are_sealed_and_erased_as_content(site, monkeypatch):
    monkeypatch.setenv("SUREFOOT_PRIVATE_KEY", private := new_private_key())
    monkeypatch.setenv("SUREFOOT_PUBLIC_KEY", public_key_of(private))
    site.worker(app=APP)
    secret, *others = (task.enqueue("classified", then="gate") for task in (sealed, fleeting, short_lived))
    until(lambda: all(logs_of(handle) == [(1, 0, ["classified 1"])] for handle in (secret, *others)))

    effects.open_gate()
    reaches(secret, "succeeded")
    until(lambda: site.sql("select job_id from surefoot.log_line") == [(secret.id,)])
    assert "classified" not in site.value("select line from surefoot.log_line")
    monkeypatch.delenv("SUREFOOT_PRIVATE_KEY")
    assert json.loads(site.command("show", secret.id, "--json").stdout)["logs"] == []


def test_it_does_not_pass_for_a_handler_of_the_apps_which_would_get_every_jobs_lines():
    script = """if True:
        import functools, logging, surefoot._worker.runner
        from surefoot._common import logs
        from surefoot._worker.joblog.capturing import capture_records
        logs.configure(logs.LogSettings())
        capture_records(of_every_task=False)
        print(logs.is_observed())
        logging.Logger.callHandlers = functools.wraps(logging.Logger.callHandlers)(lambda *_: None)
        print(logs.is_observed())
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "True"]


def test_it_is_a_flag():
    with pytest.raises(surefoot.InvalidInput, match="capture_logs"):
        declare("other", capture_logs="yes")
