"""A job's traceback is Python's own, though each stack is formatted only once."""

import traceback

import pytest

from surefoot._worker.runner.tracebacks import traceback_of


def plain(n):
    return [int, float][n % 2](f"no {n}")


def chained(n):
    try:
        plain(n)
    except ValueError as error:
        error.add_note(f"note {n}")
        try:
            raise KeyError(n) from error
        except KeyError:
            return 1 / 0 if n % 2 else [][n]


def grouped(n):
    raise ExceptionGroup("several", [caught(chained, n), ExceptionGroup("inner", [caught(plain, n), OSError(n)])])


def recursive(n):
    return recursive(n + 1) if n < 9 else n.numerater


def circular(n):
    first, second = caught(plain, n), caught(chained, n)
    first.__cause__, second.__cause__ = second, first
    raise first


def unparsable(n):
    compile(f"{n} +", "text", "eval")


class Unspeakable(Exception):
    def __str__(self):
        return [][0] if self.args[0] else ""


def odd(n):
    raise Unspeakable(n) from (None if n < 2 else caught(grouped, n))


def long(n):
    error = None
    for _ in range(1200):
        error, error.__cause__ = OSError(n), error
    raise error


def caught(function, n):
    try:
        function(n)
    except Exception as error:
        return error


@pytest.mark.parametrize("function", [plain, chained, grouped, recursive, circular, unparsable, odd, long])
def test_the_text_is_pythons(function, monkeypatch):
    errors = [caught(function, n) for n in range(3)]
    expected = ["".join(traceback.format_exception(error)).rstrip() for error in errors]
    assert list(map(traceback_of, errors)) == expected
    monkeypatch.setattr(traceback, "format_tb", None)
    assert list(map(traceback_of, errors)) == expected
