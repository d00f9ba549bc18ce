"""The transaction that a `TestCase` holds open, lent to jobs as if it were a database in autocommit.

To a job no block is open, so `on_commit()`, `durable=True` and a failed statement behave as on a worker. Beneath,
its transactions and single statements are savepoints.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from django.db import connections

from surefoot._db.borrowed import psycopg as driver
from surefoot._db.session import Parameter, Row, blocking
from surefoot.contrib.django.transactions import open_blocks

_BEGIN = "savepoint surefoot_job"
_ROLL_BACK = "rollback to savepoint surefoot_job"
_END = "release savepoint surefoot_job"
# A `set local` would outlast the savepoint.
_FORGET_JOB = "set local application_name to default; set local surefoot.job = ''; set local surefoot.restored = off"


def is_held_by_test(connection: Any) -> bool:
    return len(connection.atomic_blocks) > len(open_blocks(connection))


class TestCaseTransaction:
    """An `OuterTransaction` on `connection`, which is one of `all_of_test`."""

    def __init__(self, connection: Any, all_of_test: list[Any]) -> None:
        self._connection = connection
        self._all = all_of_test
        self._lock = threading.RLock()  # savepoints must nest, whichever threads make them
        self._is_lent = False

    @property
    def is_open(self) -> bool:
        return self._is_lent or is_held_by_test(self._connection)

    async def fetch(self, sql: str, *parameters: Parameter) -> list[Row]:
        with self._lock, _savepoint(self._connection):
            return blocking(driver.Blocking(self._connection.connection).fetch(sql, *parameters))

    @contextlib.contextmanager
    def lent(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(mock.patch.object(connections, "_connections", _ForAllThreads(self._all)))
            stack.enter_context(mock.patch.object(self, "_is_lent", True))
            for connection in self._all:
                connection.inc_thread_sharing()
                stack.callback(connection.dec_thread_sharing)
                if connection.vendor == "postgresql" and is_held_by_test(connection):
                    stack.enter_context(_Autocommit(connection, self._lock).pretended())
            yield


class _ForAllThreads:
    """In the place of Django's thread-local: an async job's ORM calls run on another thread than the test."""

    def __init__(self, shared: list[Any]) -> None:
        vars(self).update({connection.alias: connection for connection in shared})

    def __delattr__(self, alias: str) -> None:
        """A new connection would be outside the test's transaction."""


class _Autocommit:
    """Stands in for the methods by which a database backend reaches its driver."""

    def __init__(self, connection: Any, lock: threading.RLock) -> None:
        self._connection = connection
        self._lock = lock

    @contextlib.contextmanager
    def pretended(self) -> Iterator[None]:
        self._connection.validate_no_broken_transaction()
        methods = {"_set_autocommit": self._set, "_commit": self._commit, "_rollback": self._undo, "close": self._close}
        replaced: dict[str, Any] = _outside_any_block() | methods
        with mock.patch.multiple(self._connection, **replaced):
            self._connection.execute_wrappers.append(self._execute)
            try:
                yield
            finally:
                self._connection.execute_wrappers.remove(self._execute)
                self._close()

    def _execute(self, execute: Callable[..., Any], *arguments: Any) -> Any:
        with self._lock, _savepoint(self._connection) if self._connection.autocommit else contextlib.nullcontext():
            return execute(*arguments)

    def _set(self, autocommit: bool) -> None:
        if autocommit != self._connection.autocommit:
            self._run(_END if autocommit else _BEGIN)

    def _commit(self) -> None:
        if not self._connection.autocommit:
            with self._lock, _savepoint(self._connection, keep=False):  # the check must leave them deferred
                self._run("set constraints all immediate")
            self._run(f"{_FORGET_JOB}; {_END}; {_BEGIN}")

    def _undo(self) -> None:
        if not self._connection.autocommit:
            self._run(_ROLL_BACK)

    def _close(self) -> None:
        self._undo()
        self._set(True)
        vars(self._connection).update(_outside_any_block())

    def _run(self, script: str) -> None:
        with self._lock, self._connection.wrap_database_errors:
            self._connection.connection.execute(script, prepare=False)


def _outside_any_block() -> dict[str, Any]:
    lists: dict[str, Any] = {"atomic_blocks": [], "savepoint_ids": [], "run_on_commit": []}
    return {"autocommit": True, "in_atomic_block": False, "needs_rollback": False, "commit_on_exit": True, **lists}


def _savepoint(connection: Any, *, keep: bool = True) -> Any:
    return connection.connection.transaction(force_rollback=not keep)
