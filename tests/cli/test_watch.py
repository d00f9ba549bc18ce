import json
import signal
import subprocess

from tests.cli import pipelines
from tests.cli.pipelines import count, risky, scripted
from tests.support import effects
from tests.support.site import COMMAND
from tests.support.waiting import throughout


def test_the_exit_code_tells_the_outcome(cli, site):
    good, bad, dropped, doubtful = (
        scripted.enqueue(),
        scripted.enqueue("fail"),
        count.enqueue(""),
        risky.enqueue("raise"),
    )
    dropped.cancel()
    site.worker(app=pipelines.PATH, wait=False)
    assert [cli.run("watch", handle.id).returncode for handle in (good, bad, dropped, doubtful)] == [0, 3, 4, 5]
    events = map(json.loads, cli("watch", good.id, "--json").splitlines())
    assert [event["state"] for event in events] == ["queued", "running", "succeeded"]


def test_a_job_that_failed_and_was_retried_is_followed_to_its_last_end(cli, site):
    handle = scripted.enqueue("fail|ok")
    site.worker(app=pipelines.PATH)
    assert cli.run("watch", handle.id).returncode == 3
    handle.retry()
    states = [line.split()[1] for line in cli("watch", handle.id).splitlines()]
    assert states == ["queued", "running", "failed", "queued", "running", "succeeded"]


def test_a_terminal_gets_a_bar(site, terminal):
    handle = count.enqueue("[/b] {x}")
    site.worker(app=pipelines.PATH, wait=False)
    watching = terminal("watch", handle.id)
    watching.shows("1 of 4: [/b] {x}")
    watching.shows("25%")
    effects.open_gate()
    assert watching.wait() == 0
    watching.shows("succeeded")


def test_ctrl_c_leaves_the_job_alone(terminal):
    handle = scripted.enqueue()
    watching = terminal("watch", handle.id)
    watching.shows("No worker")
    watching.shows("Z  queued")
    watching.process.send_signal(signal.SIGINT)
    assert (watching.wait(), handle.info().state) == (130, "queued")
    assert "Traceback" not in watching.screen()


def test_it_sits_out_a_restart_of_the_database(private_site):
    handle = scripted.enqueue()
    with subprocess.Popen([*COMMAND, "watch", str(handle.id)], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            private_site.restart_database(lambda: throughout(0.6, lambda: process.poll() is None))
            handle.cancel()
            assert process.wait(30) == 4
        finally:
            process.kill()
