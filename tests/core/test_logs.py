"""What workers and producers log."""

import asyncio
import contextlib
import json
import logging
import os
import subprocess
import threading
import time

import surefoot
from tests.support import effects, tasks
from tests.support.site import COMMAND
from tests.support.waiting import reaches
from tests.watch.scraping import Endpoints

app = surefoot.App()
hasty = tasks.declare("hasty", "async", on=app, timeout=0.1, retry=surefoot.Retry(attempts=1))


def test_a_job_has_a_line_at_enqueue_pickup_and_end(site, caplog):
    with caplog.at_level(logging.INFO, "surefoot"):
        handle = tasks.plain.enqueue("raise|ok")
    assert caplog.messages == [f"job {handle.id} enqueued kind={tasks.plain.kind}"]

    lines = [json.loads(line) for line in site.burst("--log-format", "json").log().splitlines()]
    lines = [line for line in lines if line.get("job_id") == str(handle.id)]
    assert sorted((line["attempt"], line.get("outcome", ""), line["level"]) for line in lines) == [
        (1, "", "info"),
        (1, "retry", "warning"),
        (2, "", "info"),
        (2, "succeeded", "info"),
    ]
    [failure] = [line for line in lines if line.get("outcome") == "retry"]
    assert failure["origin"].startswith(f"ValueError at {tasks.__file__}:")
    assert failure["wait"] > 0
    assert failure["duration"] > 0


def test_logs_hold_no_content_at_any_level(site):
    handles = [tasks.plain.using(tenant="secret", key=s).enqueue(s, "secret") for s in ("raise", "fail", "kill|ok")]
    tasks.echo.enqueue("secret")
    tasks.app.enqueue("add", {"a": "secret", "secret": 1})
    log = site.burst("--log-level", "debug", url=f"{site.url}&password=secret").log()
    assert all(f"job {handle.id} ended" in log for handle in handles)
    assert "secret" not in log
    assert "secret error" in handles[0].info().error


def test_per_job_lines_can_be_turned_off(site):
    tasks.add.enqueue(1)
    assert site.burst("--log-level", "warning").log() == ""


RECORDING = """
import logging
from tests.support import effects
from tests.support.tasks import app

handle = logging.Logger.callHandlers  # as error trackers do
logging.Logger.callHandlers = lambda *call: effects.record("log", text=call[1].getMessage()) or handle(*call)
"""


def test_every_line_is_an_ordinary_record(site):
    (site.folder / "recording.py").write_text(RECORDING)
    handle = tasks.add.enqueue(1)
    site.burst(app="recording:app")
    assert any(line.text.startswith(f"job {handle.id} started") for line in effects.recorded("log"))


@app.task("chatter")
def chatter(ctx: surefoot.Context, lines: int, crash: bool = False) -> None:
    for _ in range(lines):
        logging.getLogger(__name__).info("chatter %s", "x" * 1000)
    if crash and ctx.attempt == 1:
        tasks.act("kill", "chatter")


@contextlib.contextmanager
def piped_worker(site, *arguments):
    command = [*COMMAND, "worker", f"{__name__}:app", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, cwd=site.folder) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_log_that_nobody_reads_stops_nothing_and_its_dropped_lines_are_counted(site):
    with piped_worker(site, "--health=127.0.0.1:0") as process:
        watched = Endpoints(int(process.stderr.readline().rpartition(b":")[2]))
        chatter.enqueue(10_000).result(30)
        assert reaches(hasty.enqueue("gate"), "failed").error_code == "timeout"
        site.await_renewals()
        assert watched.get("/health/ready") == (200, "ok\n")
        dropped = watched.metrics()["log_lines_dropped_total"]
        assert dropped > 0

        kept = 0
        while b"ERROR surefoot: dropped" not in (line := process.stderr.readline()):
            kept += b"chatter x" in line
        assert int(line.split()[4]) == dropped
        assert 10_000 - dropped <= kept < 10_000

        chatter.enqueue(200).result(30)  # which fills the pipe again
        process.terminate()
        assert process.wait(20) == 0


def test_a_slow_reader_loses_nothing_to_a_crash_or_the_exit(site):
    chatter.enqueue(200, crash=True)
    log = b""
    with piped_worker(site, "--burst") as process:
        while piece := os.read(process.stderr.fileno(), 8192):
            log += piece
            time.sleep(0.04)
    assert log.count(b": chatter " + b"x" * 1000 + b" job_id=") == 400
    assert log.count(b"worker stopped\n") == 1


def test_a_handler_that_blocks_does_not_stop_a_worker_inside_a_host(site, caplog):
    released = threading.Event()

    def block(record):
        return "ended" not in record.getMessage() or released.wait(60)

    async def host():
        async with app.worker():
            try:
                for _ in range(2):
                    await (await chatter.aenqueue(0)).aresult(20)
            finally:
                released.set()

    caplog.set_level(logging.INFO, "surefoot")
    caplog.handler.addFilter(block)
    try:
        asyncio.run(host())
    finally:
        caplog.handler.removeFilter(block)
    assert caplog.text.count("outcome=succeeded") == 2
