"""The examples in the page on a worker inside a program."""

import shlex
import signal
import subprocess
import sys

import httpx

from tests.docs.conftest import open_page  # noqa: F401
from tests.support.waiting import reaches, until

SLOW = """
import asyncio

@app.task("slow")
async def slow(ctx):
    await asyncio.sleep(1)
"""


def test_in_process(open_page, site):  # noqa: F811
    page = open_page("docs/how-to/in-process.md")
    (site.folder / "api.py").write_text(page.block("# api.py").code)
    with (site.folder / "tasks.py").open("a") as tasks:
        tasks.write(SLOW)
    log = site.folder / "server.log"
    command = [sys.executable, "-m", *shlex.split(page.block("uvicorn api").code), "--port", "0"]
    with log.open("w") as output, subprocess.Popen(command, stderr=output) as server:
        try:
            until(lambda: "running on" in log.read_text(), 60)
            url = log.read_text().split("running on ")[1].split()[0]
            answer = httpx.post(f"{url}/greetings", params={"name": "web"}, trust_env=False, timeout=30)
            assert page.tasks.app.get(answer.json()["job"]).result(30) == "Hello, web"
            slow = page.tasks.app.enqueue("slow")
            until(lambda: slow.info().attempts)
            page.tasks.greet.enqueue("behind it").result(30)  # so that one has started
            server.send_signal(signal.SIGTERM)
            server.wait(30)
        finally:
            server.kill()
    assert "Application shutdown complete" in log.read_text()
    assert reaches(slow, "succeeded", 0).attempts == 1
    until(lambda: site.sql("table surefoot.worker") == [])
