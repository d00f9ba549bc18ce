"""Checks on the options that users give. Each names the option, what it accepts and what it got."""

import difflib
import re
import reprlib
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import NoReturn

from surefoot.errors import LONGEST_DURATION, InvalidInput

Duration = float | timedelta

_NAME = re.compile(r"[^\x00-\x1f\x7f\ud800-\udfff]{1,200}")
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")
_LONGEST_LABEL = 16 * 1024
_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])(ib|i|b|)|b?)", re.ASCII)


def refuse(option: str, accepted: str, value: object) -> NoReturn:
    raise InvalidInput(f"{option} must be {accepted}, not {reprlib.repr(value)}")


def suggestion(given: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(given, list(known), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def name(option: str, value: object) -> str:
    if not isinstance(value, str) or not _NAME.fullmatch(value):
        refuse(option, "text of 1 to 200 characters, with no control characters", value)
    return str.__str__(value)  # an enum member becomes plain text


def label(option: str, value: object) -> str:
    """A tenant, key, lock or coalesce name. Errors do not repeat it, since it may be private."""
    if not isinstance(value, str):
        raise InvalidInput(f"{option} must be text, not {type(value).__name__}: pass str(...) of it")
    if _UNSTORABLE.search(value):
        raise InvalidInput(f"{option} holds NUL or a lone surrogate, which PostgreSQL cannot store: encode it first")
    if len(value.encode()) > _LONGEST_LABEL:
        raise InvalidInput(f"{option} is {len(value.encode())} bytes long, and the limit is 16 KiB: use a hash of it")
    return str.__str__(value)


def integer(option: str, value: object, lowest: int = -(2**31)) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or not lowest <= value < 2**31:
        refuse(option, f"a whole number from {lowest} to {2**31 - 1}", value)
    return int(value)


def flag(option: str, value: object) -> bool:
    if not isinstance(value, bool):
        refuse(option, "True or False", value)
    return value


def seconds(option: str, value: object, *, positive: bool = False) -> float:
    number = value.total_seconds() if isinstance(value, timedelta) else value
    if (
        not isinstance(number, int | float)
        or isinstance(number, bool)
        or not (1e-6 if positive else 0) <= number <= LONGEST_DURATION
    ):
        refuse(option, f"seconds or a timedelta, {'above' if positive else 'from'} 0 and up to 900 years", value)
    return float(number)


def size(option: str, value: object, *, least: str) -> int:
    if not _in_bytes(least) <= _in_bytes(value) < 2**50:
        refuse(option, f'a number of bytes or a size such as "512MiB", and at least {least}', value)
    return _in_bytes(value)


def _in_bytes(value: object) -> int:
    """Zero for what is not a size. MB is decimal. MiB is binary, and so are Kubernetes' Mi and Docker's M."""
    if isinstance(value, str) and (match := _SIZE.fullmatch(value.strip().lower())):
        return int(float(match[1]) * (1000 if match[3] == "b" else 1024) ** " kmgt".index(match[2] or " "))
    return value if type(value) is int else 0


def instant(option: str, value: object) -> str:
    if not isinstance(value, datetime) or value.utcoffset() is None or not 2 < value.year < 8999:
        refuse(option, "a datetime with a time zone, such as datetime.now(UTC), between the years 3 and 8998", value)
    return value.astimezone(UTC).isoformat()
