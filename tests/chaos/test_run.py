"""The harness as a whole."""

import re
import subprocess
import sys

import pytest

from tests.chaos.broken import BREAKS, edit_functions
from tests.support.site import ROOT


@pytest.mark.timeout(300)
def test_a_short_run_ends_with_no_violation():
    """This seed leaves out the rolling deploy, which starts every worker again."""
    command = [sys.executable, "-m", "tests.chaos", "--seed", "2", "--seconds", "7", "--fault-every", "0.5"]
    command += ["--rate", "50", "--lease", "4"]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    figures = {name: int(count) for name, count in re.findall(r"^([\w, ]+): (\d+)", run.stdout, re.MULTILINE)}
    assert figures["violations"] == 0
    assert figures["jobs"] >= figures["enqueued singly, with features"] >= 20
    assert figures["faults"] >= 2  # one that finds nothing to hit is not counted


def test_each_broken_build_still_fits_the_functions(site):
    with site.connect() as conn:
        for broken in BREAKS.values():
            edit_functions(conn, broken.edits)
            conn.rollback()
