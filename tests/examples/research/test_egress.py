"""examples/research/deploy: the workers reach the database and the provider, and nothing else."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from research import paid

from tests.deploy.test_files import SHUTDOWN_MARGIN, options_of
from tests.examples.research.rig import EXAMPLE
from tests.support.servers import missing
from tests.support.site import ROOT

DEPLOY = EXAMPLE / "deploy"


def need(*programs):
    if os.geteuid() != 0:
        pytest.skip("only root can act as another user, and load a firewall")
    if absent := [program for program in programs if not shutil.which(program)]:
        raise missing(f"{absent} are not installed (Linux only)")


def test_the_firewall_and_the_proxy():
    need("unshare", "ip", "nft", "tinyproxy", "openssl")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)  # for the certificate
        host = [sys.executable, "-m", "tests.examples.research.confined", DEPLOY, folder]
        env = os.environ | {"PYTHONPATH": f"{ROOT}:{EXAMPLE}"}
        reached = json.loads(subprocess.check_output(["unshare", "--net", "--mount", *host], env=env, timeout=100))
    assert reached["workers"] == ["database", "provider", "health check"]
    assert reached["others"] == [
        "DNS",
        "another host",
        "another host over IPv6",
        "another host's database",
        "another local port",
        "another port of the provider",
        "database",
        "provider",
        "provider, directly",
    ]


def test_systemd_accepts_the_settings_and_they_fit_the_rules(tmp_path):
    need("systemd-analyze", "nft")
    unit, extra = (ROOT / "deploy/systemd/surefoot-worker.service").read_text(), (DEPLOY / "worker.conf").read_text()
    (tmp_path / "surefoot-worker.service.d").mkdir()
    for name, text in ("surefoot-worker.service", unit), ("surefoot-worker.service.d/worker.conf", extra):
        (tmp_path / name).write_text(text.replace("/srv/app/.venv/bin", str(Path(sys.executable).parent)))
    command = ["systemd-analyze", "verify", "--man=no", tmp_path / "surefoot-worker.service"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, [line for line in done.stderr.splitlines() if "surefoot" in line]) == (0, [])

    settings, rules = dict(re.findall(r"^(\w+)=(.*)", unit + extra, re.MULTILINE)), (DEPLOY / "egress.nft").read_text()
    assert f"define workers = {settings['User']}\n" in rules
    assert "define proxy = {} . {}\n".format(*re.search(r"PROXY=http://(.*):(\d+)", extra).groups()) in rules
    grace = options_of(shlex.split(settings["ExecStart"])[1:])["grace"]
    assert paid.MODEL.timeout < grace <= int(settings["TimeoutStopSec"]) - SHUTDOWN_MARGIN
