"""What a check has to say."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from surefoot.errors import SurefootError

_MOST_NAMED = 10


class Status(StrEnum):
    OK = "ok"
    SKIPPED = "skipped"  # it does not apply, or could not be looked at
    WARNING = "warning"  # jobs run, but less safely or quickly than they should
    FAILED = "failed"  # jobs do not run, or a promise does not hold


class Finding(NamedTuple):
    status: Status
    message: str
    remedy: str | None = None


def ok(message: str) -> Finding:
    return Finding(Status.OK, message)


def skipped(message: str) -> Finding:
    return Finding(Status.SKIPPED, message)


def warning(message: str, remedy: str) -> Finding:
    return Finding(Status.WARNING, message, remedy)


def failed(message: str, remedy: str) -> Finding:
    return Finding(Status.FAILED, message, remedy)


def failure(error: SurefootError) -> Finding:
    """surefoot's errors end with their remedy."""
    message, _, remedy = str(error).rpartition(": ")
    return failed(message or remedy, remedy)


def listed(names: Iterable[str]) -> str:
    names = sorted(set(names))
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
