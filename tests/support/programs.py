"""Programs from conda-forge that tests run as real servers. Run as a script, this file installs one."""

import asyncio
import fcntl
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path


def conda_program(spec, binary):
    """The path of `binary` from the package `spec`, which is installed once for all test runs and processes."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "surefoot-tests"
    cache.mkdir(parents=True, exist_ok=True)
    prefix = cache / re.sub(r"[^\w.]+", "-", spec).strip("-.")
    with open(f"{prefix}.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not prefix.exists():
            # In a process of its own, so that the installer's threads are not in a test that forks.
            command = [sys.executable, "-P", __file__, spec, prefix]
            done = subprocess.run(command, capture_output=True, text=True, pass_fds=[lock.fileno()])
            assert prefix.exists(), f"could not install {spec} from conda-forge:\n{done.stderr}"
    program = prefix / "bin" / binary
    assert program.exists(), f"{spec} has no program named {binary}"
    return program


async def _install(spec, prefix):
    import rattler

    staging = Path(f"{prefix}.partial")
    shutil.rmtree(staging, ignore_errors=True)
    packages = await rattler.solve(
        [os.environ.get("SUREFOOT_CONDA_CHANNEL") or "conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=staging / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        packages,
        target_prefix=staging / "prefix",
        alternative_target_prefix=prefix,
        cache_dir=staging / "packages",
        execute_link_scripts=False,
        show_progress=False,
    )
    (staging / "prefix").rename(prefix)
    shutil.rmtree(staging)


if __name__ == "__main__":
    asyncio.run(_install(sys.argv[1], Path(sys.argv[2])))
