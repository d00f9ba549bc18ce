"""Programs from conda-forge that tests run as real servers."""

import os
import re
from pathlib import Path

from surefoot.dev import conda


def conda_program(spec, binary):
    """The path of `binary` from the package `spec`, which is installed once for all test runs and processes."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "surefoot-tests"
    cache.mkdir(parents=True, exist_ok=True)
    prefix = cache / re.sub(r"[^\w.]+", "-", spec).strip("-.")
    conda.install_once(binary, spec, prefix)
    program = prefix / "bin" / binary
    assert program.exists(), f"{spec} has no program named {binary}"
    return program
