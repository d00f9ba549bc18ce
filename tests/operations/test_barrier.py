"""Running a command while no job runs."""

import signal
import subprocess

import pytest

from tests.operations.tasks import fleeting, usual
from tests.support import effects
from tests.support.servers import pgbouncer
from tests.support.site import COMMAND
from tests.support.waiting import reaches, throughout, until

APP = "tests.operations.tasks:app"


@pytest.fixture
def barrier(site):
    """Starts a barrier whose command makes the file `inside`, and lasts until its input is closed."""
    started = []

    def start():
        command = [*COMMAND, "barrier", "--", "sh", "-c", "touch inside; exec cat"]
        pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, cwd=site.folder, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.stdin.close()
        process.wait()


def is_inside(site):
    return (site.folder / "inside").exists()


def test_it_waits_for_running_jobs_then_stops_claims_and_maintenance_until_the_command_ends(site, barrier):
    site.workers(2, app=APP)
    running = fleeting.enqueue("gate")
    reaches(running, "running")
    process = barrier()
    until(lambda: site.value("select surefoot.is_barred()"))
    due, delayed = usual.enqueue(), usual.using(delay=0.1).enqueue()
    throughout(0.5, lambda: not is_inside(site))
    effects.open_gate()
    until(lambda: is_inside(site))
    assert due.info().reason == "barrier"
    throughout(1.5, lambda: site.states() == {"succeeded": 1, "queued": 2})
    assert site.value("select count(*) from surefoot.scheduled") == 1

    process.stdin.close()
    assert process.wait(30) == 0
    assert (due.result(30), delayed.result(30)) == (1, 1)
    site.await_states(succeeded=2)


def test_it_is_released_if_it_is_killed_even_behind_a_pooler(site, barrier, monkeypatch):
    site.worker(app=APP)
    with pgbouncer(site.postgres, pool_size=2, prepared_statements=False) as bouncer:
        with monkeypatch.context() as patched:
            patched.setenv("SUREFOOT_DATABASE_URL", bouncer.url(site.database))
            process = barrier()
        until(lambda: is_inside(site))
        handle = usual.enqueue()
        assert handle.info().reason == "barrier"
        process.kill()
        assert handle.result(30) == 1


def test_it_gives_up_at_its_deadline_without_running_the_command(site):
    site.worker(app=APP)
    reaches(usual.enqueue("gate"), "running")
    done = site.command("barrier", "--timeout", 0.2, "--", "touch", "inside")
    assert (done.returncode, is_inside(site)) == (1, False)
    assert "1 job(s) still ran after 0.2 s" in done.stderr
    assert usual.enqueue().result(30) == 1


def test_it_does_not_wait_for_the_jobs_of_a_worker_whose_lease_is_over(site):
    worker = site.worker(app=APP)
    reaches(usual.enqueue("gate"), "running")
    worker.kill()
    assert (
        site.command("barrier", "--timeout", 0.2, "--", "true").returncode == 1
    )  # for all that anyone knows, it lives
    site.sql("update surefoot.worker set renewed_at = renewed_at - interval '1 hour'")
    assert site.command("barrier", "--timeout", 10, "--", "touch", "inside").returncode == 0
    assert is_inside(site)


def test_a_barrier_that_falls_stops_its_command_and_fails(site, barrier):
    process = barrier()
    until(lambda: is_inside(site))
    site.sql("select pg_terminate_backend(pid) from pg_locks where locktype = 'advisory'")
    assert "do not trust what the command made" in process.stderr.read()  # ends once the command has let go of it
    assert process.wait(30) == 1


def test_it_passes_on_signals_and_the_exit_code(site, barrier):
    assert site.command("barrier", "--", "sh", "-c", "exit 7").returncode == 7
    assert "cannot run 'no-such-program'" in site.command("barrier", "--", "no-such-program").stderr
    process = barrier()
    until(lambda: is_inside(site))
    process.terminate()
    assert process.wait(30) == 128 + signal.SIGTERM


def test_its_command_may_lock_the_tables(site):
    psql = [site.postgres.bin_dir / "psql", site.url, "-c", "set lock_timeout = '5s'; lock surefoot.running"]
    assert site.command("barrier", "--", *psql).returncode == 0
