"""Programs from conda-forge, each installed once for all processes."""

import fcntl
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

from surefoot.errors import ConfigurationError


def install_once(name: str, spec: str, prefix: Path) -> None:
    """Install the package that `spec` matches in `prefix`, unless that exists. Messages call it `name`."""
    with prefix.with_name("install.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not prefix.exists():
            _install(name, spec, prefix, lock.fileno())


def _install(name: str, spec: str, prefix: Path, lock: int) -> None:
    if importlib.util.find_spec("rattler") is None:
        raise ConfigurationError(
            f"{name} is not on this machine; install it, or install surefoot with its `dev` extra, which downloads it"
        )
    channel = os.environ.get("SUREFOOT_CONDA_CHANNEL") or "conda-forge"
    print(f"Installing {name} in {prefix}", file=sys.stderr)
    # In a process of its own, the download has its own umask and event loop, and leaves no threads here.
    download = subprocess.run(
        [sys.executable, "-P", Path(__file__).with_name("download.py"), channel, spec, prefix],
        stdout=subprocess.PIPE,
        text=True,
        umask=0o022,
        pass_fds=[lock],
    )
    if not prefix.exists():
        raise ConfigurationError(
            f"could not download {name}: {download.stdout.strip() or 'the download was stopped'}\n"
            "Install it with your package manager, or set SUREFOOT_CONDA_CHANNEL to the URL of a conda-forge mirror."
        )
