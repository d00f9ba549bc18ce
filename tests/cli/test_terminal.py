"""What holds for all commands: users' text stays text, and a wrong setting gets one line."""

import os
import re
import shlex
import subprocess
import sys
from importlib.metadata import version

import pytest

from surefoot._admin.words import duration
from tests.cli import pipelines
from tests.cli.pipelines import app, scripted, shout
from tests.support.site import COMMAND, ROOT

NAME = "[/red]:smile:\x9b2J\u202e"
TEXT = f"{NAME}\x1b[2J\x1b]0;title\x07\x7f\rforged\nforged"


@pytest.fixture
def odd_jobs(cli, site):
    failed = shout.using(tenant=TEXT, key=TEXT, lock=TEXT).enqueue(TEXT)
    site.burst(app=pipelines.PATH)
    cli("pause", NAME)
    queued = app.enqueue(NAME, queue=NAME)
    site.sql("insert into surefoot.step values (%s, %s, 0, 'step', 'done', now(), now())", failed.id, NAME)
    return [["jobs"], ["stats"], ["show", failed.id], ["show", queued.id], ["watch", failed.id]]


def test_users_text_stays_text_in_a_pipe(cli, odd_jobs):
    for command in odd_jobs:
        for output in cli.run(*command).stdout, cli.run(*command, "--json").stdout:
            assert "[/red]:smile:" in output
            assert output.replace("\n", "").isprintable()
            assert not re.search(r"^\s*forged", output, re.MULTILINE)
    assert cli.json("jobs")[1]["payload"] == {"text": TEXT}
    assert cli.refuses("migrate", TEXT).isprintable()


def test_users_text_stays_text_in_a_terminal_and_ids_stay_whole(odd_jobs, terminal):
    for command in odd_jobs:
        shown = terminal(*command)
        shown.wait()
        screen = shown.screen()
        assert "[/red]:smile:" in screen
        assert not any(code in screen for code in ("\x1b[2J", "\x1b]", "\x9b", "\u202e", "\x07", "\rforged"))
        assert len(re.findall(r"\w{8}-\w{4}-7", screen)) == len(re.findall(r"\w{8}(?:-\w{4}){3}-\w{12}", screen))


def test_a_locale_that_cannot_spell_a_job_still_lists_it(site):
    scripted.using(tenant="株").enqueue()
    assert "\\u682a" in site.command("jobs", env={"PYTHONIOENCODING": "latin-1"}).stdout


def test_a_closed_pipe_ends_it_quietly(site):
    app.enqueue_many([scripted.job()] * 3000)
    with subprocess.Popen([*COMMAND, "jobs", "--all"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


def test_env_file_from_windows(site, monkeypatch):
    monkeypatch.delenv("SUREFOOT_DATABASE_URL")
    line = f"SUREFOOT_DATABASE_URL={site.url}\r\nOTHER=1\r\n"
    (site.folder / ".env").write_bytes(line.encode("utf-8-sig"))
    assert site.command("jobs", "--json").stdout == "[]\n"
    (site.folder / ".env").write_bytes(line.encode("utf-16"))
    assert site.command("jobs").stderr == "error: .env is not UTF-8 text: save it as UTF-8\n"


def test_wrong_settings(cli, site, monkeypatch):
    assert "such as tasks:app" in cli.refuses("migrate", "tasks.py")
    site.sql("insert into surefoot.migration values (99, 99)")
    assert "upgrade surefoot" in cli.refuses("stats")
    site.sql("drop schema surefoot cascade")
    assert "run `surefoot migrate`" in cli.refuses("jobs")
    monkeypatch.setenv("SUREFOOT_DATABASE_URL", site.postgres.url("absent"))
    assert "cannot use the database" in cli.refuses("jobs")
    monkeypatch.setenv("SUREFOOT_DATABASE_URL", "mysql://me:secret@/db")
    message = cli.refuses("jobs")
    assert "not a PostgreSQL URL" in message
    assert "secret" not in message
    for name in list(os.environ):
        if name.startswith(("SUREFOOT_", "DATABASE_", "DB_", "PG")):
            monkeypatch.delenv(name)
    assert "no database is set" in cli.refuses("jobs")


def test_version(cli):
    assert cli("--version") == f"surefoot {version('surefoot')}\n"


def test_starting_a_command_loads_no_drawing_library():
    script = "import sys, surefoot._cli; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "typer" in loaded
    assert not {"rich", "pygments", "watchfiles", "rattler"} & set(loaded)


@pytest.mark.parametrize(
    ("seconds", "text"), [(0.004, "4ms"), (0.9999, "1.0s"), (59.99, "1min"), (3601, "1h"), (90_000, "1d 1h")]
)
def test_durations(seconds, text):
    assert duration(seconds) == text


def test_the_examples_in_the_reference_run(cli):
    examples = re.findall(r"^surefoot (.*)", (ROOT / "docs/cli.md").read_text(), re.MULTILINE)
    assert examples
    for example in examples:
        cli(*shlex.split(example, comments=True))
