"""Find PostgreSQL's programs on this machine, or else install conda-forge's."""

import glob
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from surefoot.dev import account, conda
from surefoot.errors import ConfigurationError

OLDEST_VERSION = 15
DEFAULT_VERSION = 18

_USUAL_PLACES = [
    "/usr/lib/postgresql/*/bin",  # Debian, Ubuntu
    "/usr/pgsql-*/bin",  # RHEL, Fedora
    "/usr/libexec/postgresql*",  # Alpine
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",  # Homebrew on Intel
    "/Applications/Postgres.app/Contents/Versions/*/bin",
    "/usr/local/pgsql/bin",  # Built from source
]


def requested_version() -> int | None:
    value = os.environ.get("SUREFOOT_POSTGRES_VERSION")
    if not value:
        return None
    if not re.fullmatch("[0-9]{2}", value) or int(value) < OLDEST_VERSION:
        raise ConfigurationError(
            f"SUREFOOT_POSTGRES_VERSION is {value!r}; set it to a major version, {OLDEST_VERSION} or newer, "
            f"such as {DEFAULT_VERSION}"
        )
    return int(value)


def find_or_install(version: int | None) -> Path:
    """The directory of `postgres` and `initdb` in this major version, or in any that is supported."""
    for directory in _system_directories():
        found = _version_in(directory)
        if found is not None and found >= OLDEST_VERSION and version in (None, found):
            return directory
    return _install(version or DEFAULT_VERSION)


def _system_directories() -> Iterator[Path]:
    if postgres := shutil.which("postgres"):
        yield Path(postgres).resolve().parent
    if pg_config := shutil.which("pg_config"):
        answer = subprocess.run([pg_config, "--bindir"], capture_output=True, text=True)
        if answer.returncode == 0:
            yield Path(answer.stdout.strip())
    for pattern in _USUAL_PLACES:
        yield from map(Path, sorted(glob.glob(pattern), reverse=True))


def _version_in(directory: Path) -> int | None:
    """None unless the directory holds a server that the server's account can run."""
    try:
        (directory / "initdb").stat()
        answer = subprocess.run(
            [directory / "postgres", "--version"], capture_output=True, text=True, **account.process_options()
        )
    except OSError:
        return None
    match = re.search(r"\(PostgreSQL\) (\d+)", answer.stdout)
    return int(match[1]) if match else None


def _install(version: int) -> Path:
    prefix = account.make_shared_directory() / f"postgresql-{version}"
    conda.install_once(f"PostgreSQL {version}", f"postgresql {version}.*", prefix)
    if _version_in(prefix / "bin") != version:
        raise ConfigurationError(f"the PostgreSQL in {prefix} does not run; remove that directory to install it anew")
    return prefix / "bin"
