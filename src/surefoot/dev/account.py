"""The account that servers run as: the caller's own, or `nobody` for root, whom PostgreSQL refuses."""

import os
import pwd
import stat
import subprocess
from pathlib import Path
from typing import Any

from surefoot.errors import ConfigurationError


def is_root() -> bool:
    return os.geteuid() == 0


def server_account() -> pwd.struct_passwd:
    try:
        return pwd.getpwnam("nobody") if is_root() else pwd.getpwuid(os.geteuid())
    except KeyError:
        who = "the user `nobody`" if is_root() else f"user id {os.geteuid()}"
        raise ConfigurationError(
            f"PostgreSQL would run as {who}, which this system does not know; add that user, or run as another"
        ) from None


def process_options() -> dict[str, Any]:
    """Options for `subprocess` that run a program as the server's account, free of the caller's PG* variables."""
    # On macOS, PostgreSQL does not start without a valid LC_ALL.
    options: dict[str, Any] = {"cwd": "/", "env": {"LC_ALL": "C", "PATH": os.defpath}}
    for name in ("LD_LIBRARY_PATH", "TZ"):
        if name in os.environ:
            options["env"][name] = os.environ[name]
    if is_root():
        account = server_account()
        options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
    return options


def server_can_enter(directory: Path) -> bool:
    shell = subprocess.run(["/bin/sh", "-c", 'cd "$0"', directory], capture_output=True, **process_options())
    return shell.returncode == 0


def give_to_server(path: Path) -> None:
    if is_root():
        account = server_account()
        os.chown(path, account.pw_uid, account.pw_gid, follow_symlinks=False)


def make_private_directory(path: Path) -> None:
    """Make a directory for the server alone. Its name can be guessed, so one that is already there is checked."""
    try:
        path.mkdir(mode=0o700)
        give_to_server(path)
    except FileExistsError:
        found = path.lstat()
        if found.st_uid != server_account().pw_uid or found.st_mode != stat.S_IFDIR | 0o700:
            raise ConfigurationError(f"{path} is not a directory private to PostgreSQL's user; remove it") from None


def make_shared_directory() -> Path:
    """Where downloaded binaries are kept, and for root the data that `nobody` could not reach elsewhere."""
    if chosen := os.environ.get("SUREFOOT_POSTGRES_HOME"):
        directory = Path(chosen).absolute()
    elif is_root():
        directory = Path("/var/lib/surefoot")
    else:
        directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "surefoot"
    remedy = "set SUREFOOT_POSTGRES_HOME to another directory"
    try:
        subprocess.run(["mkdir", "-p", directory], umask=0o022, check=True, capture_output=True, text=True)
    except subprocess.CalledProcessError as error:
        raise ConfigurationError(f"{error.stderr.strip()}; {remedy}") from None
    found = directory.stat()
    if found.st_uid != os.geteuid() or found.st_mode & stat.S_IWOTH:
        raise ConfigurationError(f"other users can change {directory}; {remedy}")
    if not server_can_enter(directory):
        raise ConfigurationError(
            f"PostgreSQL runs as {server_account().pw_name}, who cannot enter {directory}; {remedy}"
        )
    return directory
