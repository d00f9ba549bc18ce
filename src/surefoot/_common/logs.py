"""How workers write their logs. Messages take a mapping of fields, which the JSON format writes out as keys."""

import json
import logging
import os
import select
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal

import psycopg

from surefoot.errors import SurefootError

LogFormat = Literal["text", "json"]

_MILLISECONDS = [f".{count:03d}Z" for count in range(1000)]


@dataclass(frozen=True)
class LogSettings:
    level: str = "info"
    format: LogFormat = "text"
    content: bool = False  # arguments, results and error messages: for development only


class _Formatter(logging.Formatter):
    _second = 0
    _stamp = ""

    def _time(self, record: logging.LogRecord) -> str:
        if (second := int(record.created)) != self._second:
            self._second, self._stamp = second, time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))
        return self._stamp + _MILLISECONDS[int((record.created - second) * 1000)]


class TextFormatter(_Formatter):
    def format(self, record: logging.LogRecord) -> str:
        text = f"{self._time(record)} {record.levelname} {record.name}: {record.getMessage()}"
        if record.exc_info:
            text += "\n" + self.formatException(record.exc_info)
        return text.replace("\n", "\n    ")  # so that no message can pass for another record


class JsonFormatter(_Formatter):
    _encoder = json.JSONEncoder(default=str)

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": self._time(record),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        if record.name == "surefoot" and isinstance(record.args, dict):
            line |= record.args
        return self._encoder.encode(line)


class _Lines(logging.Handler):
    """Writes whole lines, at most a pipe's atomic size at a time, so that the lines of several processes never mix."""

    formatter: _Formatter
    lock: "threading.RLock"
    write: Callable[[bytes], None]
    held: bytearray | None = None

    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = f"{self.formatter.format(record)}\n".encode(errors="backslashreplace")
            if self.held is None:
                self.write(line)
                return
            if len(self.held) + len(line) > select.PIPE_BUF:
                self.flush()
            self.held += line
        except OSError:
            pass  # there is nowhere to say so
        except Exception:
            self.handleError(record)

    def flush(self) -> None:
        if self.held:
            lines, self.held = bytes(self.held), bytearray()
            self.write(lines)


def write_all(descriptor: int, lines: bytes) -> None:
    while lines:
        try:
            lines = lines[os.write(descriptor, lines) :]
        except BlockingIOError:  # another program that shares it has made it so
            select.select([], [descriptor], [])


def write_with(write: Callable[[bytes], None]) -> None:
    """Send this process's lines somewhere else than straight to standard error."""
    _handler.write = write


_handler = _Lines()
write_with(partial(write_all, 2))


@contextmanager
def together() -> Iterator[None]:
    """Write the lines that are logged inside in few system calls."""
    _handler.held = bytearray()
    try:
        yield
    finally:
        with _handler.lock:
            with suppress(OSError):
                _handler.flush()
            _handler.held = None


def configure(settings: LogSettings, own_packages: Iterable[str] = ()) -> None:
    """Log to standard error. If the app has set up the root logger, its own records keep going there."""
    handler = _handler
    handler.setFormatter(JsonFormatter() if settings.format == "json" else TextFormatter())
    ours, root = logging.getLogger("surefoot"), logging.getLogger()
    ours.setLevel(settings.level.upper())
    ours.addHandler(handler)
    ours.propagate = False
    if not root.handlers:
        root.addHandler(handler)
        root.setLevel(ours.level)
        if not settings.content:
            handler.addFilter(partial(_is_no_chatter, {"surefoot", *own_packages}))


def _is_no_chatter(own_packages: set[str], record: logging.LogRecord) -> bool:
    """Below warnings, installed libraries tell what they are working on, such as each URL that they fetch."""
    if record.name == "surefoot" or record.levelno >= logging.WARNING:
        return True
    return "-packages" + os.sep not in record.pathname or record.name.partition(".")[0] in own_packages


def word(text: str) -> str:
    """Users' text as one field of a line."""
    return text if text.isprintable() and " " not in text and text else json.dumps(text)


def origin(error: BaseException) -> str:
    """An exception's type and where it was raised. Its message may hold content, so that stays out of logs."""
    frames = list(traceback.walk_tb(error.__traceback__))
    place = f" at {frames[-1][0].f_code.co_filename}:{frames[-1][1]}" if frames else ""
    return type(error).__qualname__ + place


def trouble(error: BaseException) -> str:
    """What may be logged about an error in the worker itself."""
    if isinstance(error, SurefootError):
        return str(error)
    if isinstance(error, psycopg.Error) and error.sqlstate:
        return f"{type(error).__qualname__} (SQLSTATE {error.sqlstate})"
    return origin(error)
