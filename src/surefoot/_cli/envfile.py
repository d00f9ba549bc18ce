"""Adding settings to a `.env` file, without changing a byte of what is in it."""

import fcntl
import io
import logging
import os
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from dotenv import dotenv_values

from surefoot.errors import ConfigurationError


def spelled(value: str) -> str | None:
    """The value as a shell, Compose, systemd and python-dotenv all read it, if there is such a form."""
    if re.fullmatch(r"[\w./,:-]+", value, re.ASCII):
        return value
    return f"'{value}'" if value.isprintable() and not re.search(r"['\\$]", value) else None


class EnvFile:
    def __init__(self, path: Path, content: bytes) -> None:
        self._path = path
        self._content = content
        self._values = _values(content)

    @classmethod
    @contextmanager
    def locked(cls, path: Path) -> Iterator["EnvFile"]:
        """Creates the file if need be. With the lock, two commands at once cannot each add a key."""
        if path.exists() and not path.is_file():
            raise ConfigurationError(f"{path} is not a regular file: move it away, or run this in another directory")
        with _explained(path), open(os.open(path, os.O_RDONLY | os.O_CREAT, 0o600), "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield cls(path, file.read())

    def get(self, name: str) -> str:
        """What a command would see: the environment's value, or else the file's."""
        return (os.environ.get(name) or self._values.get(name) or "").strip()

    def make_private(self) -> bool:
        """Whether others had access before."""
        shared = bool(stat.S_IMODE(self._path.stat().st_mode) & 0o077)
        if shared:
            self._path.chmod(0o600)
        return shared

    def add(self, settings: Mapping[str, str]) -> None:
        """The last line for a name wins, so this also fills a name that was left empty."""
        newline = "\r\n" if b"\r\n" in self._content else "\n"
        lines = [f"{name}={spelled(value)}" for name, value in settings.items()]
        gap = "" if not self._content else newline if self._content.endswith(b"\n") else 2 * newline
        addition = (gap + newline.join(["# Added by surefoot init", *lines, ""])).encode()
        if _values(self._content + addition) != {**self._values, **settings}:
            raise ConfigurationError(f"{self._path} has a quote that is never closed: close it, and run this again")
        # In place, so that links to the file and its owner stay.
        with self._path.open("ab", buffering=0) as file:
            try:
                while addition:
                    addition = addition[file.write(addition) :]
                os.fsync(file.fileno())
            except OSError:
                file.truncate(len(self._content))  # half a key would pass for a setting
                raise


def _values(content: bytes) -> dict[str, str | None]:
    logging.getLogger("dotenv").setLevel(logging.ERROR)  # it warned of broken lines when the command started
    return dotenv_values(stream=io.StringIO(content.decode("utf-8-sig")), interpolate=False)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConfigurationError(
            f"cannot write {error.filename or path} ({error.strerror}): correct that, and run this again"
        ) from None
