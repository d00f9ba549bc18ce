"""Waiting for the end of the application's outermost `atomic()` block, which in a `TestCase` is only a savepoint."""

import functools
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from django.db import connections, transaction

from surefoot.contrib.django.transactions import open_blocks

_waiting: WeakKeyDictionary[Any, dict[Callable[[], None], None]] = WeakKeyDictionary()  # by connection


def put_off(callback: Callable[[], None]) -> bool:
    """Until the open block has committed. False if there is none."""
    for connection in connections.all(initialized_only=True):
        if blocks := open_blocks(connection):
            if blocks == connection.atomic_blocks:
                connection.on_commit(callback)
            else:
                _waiting.setdefault(connection, {})[callback] = None
            return True
    return False


@functools.cache
def watch_atomic_blocks() -> None:
    """Before any is entered, since `with` looks up its exit at the start. A `TestCase` calls no `on_commit()`."""
    leave = transaction.Atomic.__exit__

    def leave_and_tell(block: transaction.Atomic, kind: Any, error: Any, traceback: Any) -> None:
        leave(block, kind, error, traceback)
        if _waiting and not open_blocks(connection := transaction.get_connection(block.using)):
            callbacks = _waiting.pop(connection, {})
            if error is None and not connection.needs_rollback:
                for callback in callbacks:
                    callback()

    transaction.Atomic.__exit__ = leave_and_tell  # type: ignore[method-assign]
