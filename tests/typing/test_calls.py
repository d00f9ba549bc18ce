import subprocess
import sys
from pathlib import Path


def test_mypy_accepts_right_calls_and_rejects_wrong_ones():
    calls = Path(__file__).with_name("calls.py")
    done = subprocess.run([sys.executable, "-m", "mypy", calls], cwd=calls.parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
