"""How workers write their logs. Messages take a mapping of fields, which the JSON format writes out as keys."""

import ctypes
import json
import logging
import os
import select
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any, Literal

import psycopg

from surefoot.errors import SurefootError

LogFormat = Literal["text", "json"]

JOB_FIELDS = "job_id", "kind", "tenant", "attempt"  # attributes of the records that are logged in a job

_ours, _root = logging.getLogger("surefoot"), logging.getLogger()
own_wrappers: dict[object, object] = {}  # what surefoot has put around a method of `Logger`, with that method
_MILLISECONDS = [f".{count:03d}Z" for count in range(1000)]


@dataclass(frozen=True)
class LogSettings:
    level: str = "info"
    format: LogFormat = "text"
    content: bool = False  # arguments, results and error messages: for development only


class _Formatter(logging.Formatter):
    _latest = 0, ""  # a second and its text, as one value since threads share it

    def _time(self, record: logging.LogRecord) -> str:
        second, stamp = self._latest
        if not 0 <= record.created - second < 1:
            second = int(record.created)
            _, stamp = self._latest = second, time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))
        return stamp + _MILLISECONDS[int((record.created - second) * 1000)]


def _job_of(record: logging.LogRecord) -> dict[str, Any]:
    if getattr(record, "job_id", None) is None:
        return {}
    return {name: value for name in JOB_FIELDS if (value := getattr(record, name, None)) is not None}


class TextFormatter(_Formatter):
    def __init__(self, *, names_job: bool = True) -> None:
        super().__init__()
        self._names_job = names_job

    def format(self, record: logging.LogRecord) -> str:
        text = f"{self._time(record)} {record.levelname} {record.name}: {record.getMessage()}"
        if record.name != "surefoot" and self._names_job:
            text += "".join(f" {name}={word(str(value))}" for name, value in _job_of(record).items())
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
        if record.name != "surefoot":
            line |= _job_of(record)
        elif isinstance(record.args, dict):
            line |= record.args
        return self._encoder.encode(line)


class _Output:
    """Writes whole lines, at most a pipe's atomic size at a time, so that the lines of several processes never mix."""

    def __init__(self) -> None:
        self.write: Callable[[bytes], None] = partial(write_all, 2)
        self.holder: int | None = None  # the thread whose lines wait in `held`
        self.held = bytearray()

    def put(self, line: bytes) -> None:
        if self.holder != threading.get_ident():
            self.write(line)
            return
        if len(self.held) + len(line) > select.PIPE_BUF:
            self.flush()
        self.held += line

    def flush(self) -> None:
        if self.held:
            lines, self.held = bytes(self.held), bytearray()
            self.write(lines)


class _OwnLog(logging.Handler):
    """The worker's own log, on standard error. It leaves out the lines that the app's handlers write there."""

    formatter: _Formatter

    def handle(self, record: logging.LogRecord) -> bool:
        """With no lock, for which the threads of quick jobs would queue."""
        is_ours = self is _for_ours
        if (record.name == "surefoot") is not is_ours or hasattr(record, "_is_written"):
            return False
        is_alone = len(_ours.handlers) == 1 and _root.handlers == _only_own
        if (not is_alone and _is_replaced(is_ours)) or (self.filters and not self.filter(record)):
            return False
        self.emit(record)
        return True

    def emit(self, record: logging.LogRecord) -> None:
        try:
            _output.put(f"{self.formatter.format(record)}\n".encode(errors="backslashreplace"))
        except OSError:
            pass  # there is nowhere to say so
        except Exception:
            self.handleError(record)


def _is_replaced(for_ours: bool) -> bool:
    if for_ours:
        if any(type(handler) is logging.NullHandler or _is_console(handler) for handler in _ours.handlers):
            return True
        if not _ours.propagate:
            return False
    return any(map(_is_console, _root.handlers))


def _is_console(handler: logging.Handler) -> bool:
    try:
        return isinstance(handler, logging.StreamHandler) and handler.stream.fileno() in (1, 2)
    except (AttributeError, OSError, ValueError):  # it has no stream yet, or not that of a file
        return False


def write_all(descriptor: int, lines: bytes) -> None:
    while lines:
        try:
            lines = lines[os.write(descriptor, lines) :]
        except BlockingIOError:  # another program that shares it may have made it so
            select.select([], [descriptor], [])


class QuickWriter:
    """Writes to a file or a non-blocking pipe, and keeps the GIL unless it has to wait.

    `os.write` would hand the GIL to another job's thread at each line, which costs more than a quick job does.
    Gathering lines would lose them in a crash.
    """

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._write = ctypes.PyDLL(None).write
        self._write.argtypes = ctypes.c_int, ctypes.c_char_p, ctypes.c_size_t
        self._write.restype = ctypes.c_ssize_t
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def __call__(self, lines: bytes) -> None:
        written = 0 if self._waiting.locked() else self._write(self._descriptor, lines, len(lines))
        if written < len(lines):
            with self._waiting:
                write_all(self._descriptor, lines[max(written, 0) :])

    def _reset(self) -> None:
        self._waiting = threading.Lock()


_output = _Output()
_for_ours, _for_others = _OwnLog(), _OwnLog()
_only_own = [_for_others]


def write_with(write: Callable[[bytes], None]) -> None:
    """Send this process's lines somewhere else than straight to standard error."""
    _output.write = write


@contextmanager
def together() -> Iterator[None]:
    """Write the lines that this thread logs inside in few system calls."""
    _output.holder = threading.get_ident()
    try:
        yield
    finally:
        _output.holder = None
        with suppress(OSError):
            _output.flush()


def configure(settings: LogSettings, own_packages: Iterable[str] = ()) -> None:
    """Log to standard error, beside what the app has set up. Unless that includes the root logger, log for it too."""
    for handler in _for_ours, _for_others:
        handler.setFormatter(JsonFormatter() if settings.format == "json" else TextFormatter())
    if settings.level != LogSettings.level or not _ours.level:
        _ours.setLevel(settings.level.upper())
    reattach()
    if not _root.handlers:
        _root.addHandler(_for_others)
        _root.setLevel(settings.level.upper())
        if not settings.content:
            _for_others.addFilter(partial(_is_no_chatter, {"surefoot", *own_packages}))


def reattach() -> None:
    """`dictConfig` disables each logger that it does not name, and takes the handlers from each that it does."""
    _ours.disabled = False
    if _for_ours not in _ours.handlers:
        _ours.addHandler(_for_ours)


def give_way_to_basic_config() -> None:
    """It does nothing if the root logger has a handler, and without ours there `logging.info()` would call it."""
    basic_config = logging.basicConfig

    @wraps(basic_config)
    def in_our_place(**options: Any) -> None:
        if _for_others in _root.handlers:
            _root.removeHandler(_for_others)
            _root.setLevel(logging.WARNING)
        basic_config(**options)

    logging.basicConfig = in_our_place


def is_observed() -> bool:
    """Whether any code of the app's could see, change or leave out the records that surefoot logs in this process."""
    return bool(
        {*_ours.handlers, *_root.handlers} - {_for_ours, _for_others}
        or _ours.filters
        or _ours.level != _root.level
        or _root.manager.disable
        or logging.getLogRecordFactory() is not logging.LogRecord
        or any(
            getattr(own_wrappers.get(method, method), "__globals__", None) is not vars(logging)
            for method in (type(_ours).handle, type(_ours).callHandlers)
        )
    )


def adopt(record: logging.LogRecord, *, is_written: bool = False) -> None:
    """Give a record of the supervisor's the attributes of its job. `is_written` keeps it out of our own log."""
    if isinstance(fields := record.args, dict):
        vars(record).update({name: fields[name] for name in JOB_FIELDS if name in fields})
    if is_written:
        record._is_written = True


def log_often(level: int, message: str, fields: dict[str, Any]) -> None:
    """The record that `Logger.log` would make, without its search for the caller, which is a quarter of its cost."""
    caller = sys._getframe(1)
    path, line, function = caller.f_code.co_filename, caller.f_lineno, caller.f_code.co_name
    _ours.handle(_ours.makeRecord("surefoot", level, path, line, message, (fields,), None, function))


def complain(message: str) -> None:
    """Straight to the worker's own log."""
    _for_ours.emit(logging.LogRecord("surefoot", logging.ERROR, __file__, 0, message, None, None))


def _is_no_chatter(own_packages: set[str], record: logging.LogRecord) -> bool:
    """Below warnings, installed libraries tell what they are working on, such as each URL that they fetch."""
    if record.levelno >= logging.WARNING:
        return True
    return "-packages" + os.sep not in record.pathname or record.name.partition(".")[0] in own_packages


def word(text: str) -> str:
    """Users' text as one field of a line."""
    return text if text.isprintable() and " " not in text and text else json.dumps(text)


def origin(error: BaseException) -> str:
    """An exception's type and where it was raised. Its message may hold content, so that stays out of logs."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    return type(error).__qualname__ + (f" at {last.tb_frame.f_code.co_filename}:{last.tb_lineno}" if last else "")


def trouble(error: BaseException) -> str:
    """What may be logged about an error in the worker itself."""
    if isinstance(error, SurefootError):
        return str(error)
    if isinstance(error, psycopg.Error) and error.sqlstate:
        return f"{type(error).__qualname__} (SQLSTATE {error.sqlstate})"
    return origin(error)
