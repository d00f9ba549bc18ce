"""The fixture in a project of its own, whose settings name real places that no test may touch."""

import os
import subprocess
import sys

import surefoot

PROJECT = """
import os, subprocess, sys
import pytest, surefoot

REAL = dict(os.environ)
app = surefoot.App(REAL["DATABASE_URL"], task_url=REAL["DATABASE_URL"])
app.files = real_files = surefoot.Files(REAL["SUREFOOT_FILES"])
other = surefoot.App()

@app.task("secret", guarantee="transactional", encrypted=True)
def secret(ctx, text: str) -> surefoot.File:
    ctx.conn.execute("create table made_by_a_job ()")
    return ctx.files.put(text.encode())

@pytest.fixture
def restored():
    yield
    assert (app.client.url, app.task_url, app.files) == (REAL["DATABASE_URL"], REAL["DATABASE_URL"], real_files)
    assert dict(os.environ, PYTEST_CURRENT_TEST="") == dict(REAL, PYTEST_CURRENT_TEST="")

@pytest.mark.parametrize("turn", range(4))
def test_fresh(restored, surefoot_queue, turn):
    queue = surefoot_queue(app)
    assert surefoot_queue(app) is queue
    assert surefoot_queue(other).url == queue.url
    assert queue.jobs() == []
    assert os.environ["SUREFOOT_PRIVATE_KEY"] != REAL["SUREFOOT_PRIVATE_KEY"]
    handle = other.enqueue("secret", {"text": "hello"}, encrypted=True)
    assert queue.jobs()[0].payload == {"text": "hello"}
    queue.drain(raise_errors=True)
    with app.get(handle.id).result(0).open() as stream:
        assert stream.read() == b"hello"

def test_subprocess(surefoot_queue):
    queue = surefoot_queue(app)
    subprocess.run([sys.executable, "-c", "import surefoot; surefoot.App().enqueue('outside')"], check=True)
    assert [job.kind for job in queue.jobs()] == ["outside"]

def test_missed_crash(restored, surefoot_queue):
    surefoot_queue(app).crash(secret, after="typo")
"""


def run_pytest(folder, *arguments, env=None, **options):
    outside = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments],
        cwd=folder,
        env=outside | (env or {}),
        capture_output=True,
        text=True,
        timeout=100,
        **options,
    )


def test_under_xdist_nothing_real_is_touched(site, tmp_path):
    (tmp_path / "test_project.py").write_text(PROJECT)
    public, private = surefoot.sealing.new_key_pair()
    real = {
        "DATABASE_URL": site.url,
        "PGHOSTADDR": "127.0.0.1",
        "PGPORT": str(site.postgres.port),
        "PGOPTIONS": "-c default_transaction_read_only=on",
        "SUREFOOT_FILES": str(tmp_path / "real"),
        "SUREFOOT_PUBLIC_KEY": public,
        "SUREFOOT_PRIVATE_KEY": private,
        "SUREFOOT_VAULT_KEY": "real",
    }
    # pytest-django would set `monkeypatch` up first, and so have it undone after `restored` has looked.
    done = run_pytest(tmp_path, "-n", "2", "-W", "error", "-p", "no:django", env=real)
    assert "6 passed, 1 error" in done.stdout, done.stdout + done.stderr
    assert "no run reached the planned crash of secret after step 'typo'" in done.stdout
    assert done.stdout.count("\nE  ") == 1
    assert site.sql("select 1 from surefoot.job union all select 1 from surefoot.task") == []
    assert not (tmp_path / "real").exists()


def test_a_run_that_does_not_use_the_fixture_imports_nothing(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test_other():\n"
        "    assert [name for name in sys.modules if 'surefoot' in name or 'psycopg' in name] == ['pytest_surefoot']\n"
    )
    assert "1 passed" in run_pytest(tmp_path).stdout


DEBUGGED = """
import surefoot
app = surefoot.App()

@app.task("plain")
def plain(ctx, number):
    breakpoint()
    return number

@app.task("awaited")
async def awaited(ctx, number):
    breakpoint()
    return number

def test_debug(surefoot_queue):
    queue = surefoot_queue(app)
    plain.enqueue(1), awaited.enqueue(2)
    assert [run.job.result for run in queue.drain()] == [1, 2]
"""


def test_breakpoints_in_tasks(tmp_path):
    (tmp_path / "test_debug.py").write_text(DEBUGGED)
    done = run_pytest(tmp_path, input="p f'<{number * 21}>'\ncontinue\n" * 2)
    assert all(text in done.stdout for text in ("<21>", "<42>", "1 passed")), done.stdout
