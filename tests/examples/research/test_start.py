"""examples/research, started by its own script and used with the commands in its README."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest
from research import summariser

from surefoot.dev import Postgres
from tests.examples.research.rig import EXAMPLE
from tests.support.servers import free_port
from tests.support.site import ROOT
from tests.support.waiting import until


@pytest.mark.timeout(300)
def test_the_readme(tmp_path):
    copy = shutil.copytree(EXAMPLE, tmp_path / "research", ignore=shutil.ignore_patterns(".*"))
    env = os.environ | {"PORT": str(free_port()), "SUMMARISER_PORT": str(free_port()), "no_proxy": "127.0.0.1"}
    output = tmp_path / "output"
    with output.open("w") as log:
        process = subprocess.Popen([sys.executable, copy / "start.py"], env=env, stdout=log, stderr=log)
    try:
        until(lambda: process.poll() is not None or "Uvicorn running" in output.read_text(), 90)
        worker = until(lambda: re.search(r"worker started pid=(\d+) .*queues=default", output.read_text()))
        os.kill(int(worker[1]), signal.SIGKILL)  # as a user may, to see what happens
        export = re.search(r"export API=.*", output.read_text())[0]
        commands = re.findall(r"```sh\n(.*?)```", (copy / "README.md").read_text(), re.DOTALL)[1]
        shown = subprocess.check_output(
            ["sh", "-ec", f"{export}\n{commands}"], cwd=ROOT, env=env, text=True, timeout=120
        )

        report = json.loads(shown.rpartition("data: ")[2])["report"]
        assert "uncertain" in report["text"]
        assert ([source["name"] for source in report["sources"]], report["model"]) == (
            ["guarantees.md"],
            summariser.NAME,
        )
        process.terminate()
        assert process.wait(60) == 0
    finally:
        process.kill()
        process.wait()
        print(output.read_text())
        Postgres(copy / ".surefoot/postgres").remove()
