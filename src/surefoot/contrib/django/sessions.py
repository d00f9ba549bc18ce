"""Ending a PostgreSQL session that a job may have changed, so that the next job finds nothing of it.

Resetting it instead would undo what the project sets up when it connects.
"""

import functools
import re
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created

_OUTLASTS_TRANSACTION = re.compile(
    r"""(?:^|;|\*/|--.*\n)\s*(?:set\s+(?!local\b|transaction\b|constraints\b)|(?:reset|listen|prepare|call|do)\b)
    | \b(?:create|into)\s+(?:or\s+replace\s+|local\s+|global\s+)?temp(?:orary)?\s | \bpg_temp\. | \bwith\s+hold\b
    | \bpg_(?:try_)?advisory_lock | \bset_config\s*\((?![^()]*,\s*true\s*\))
    # A function that is called by itself, and so perhaps for its effects.
    | ^\s*select\s+(?:\*\s+from\s+)?(?!surefoot\.|pg_|set_config\b)[\w."]+\s*\((?![\s\S]*\bfrom\b)""",
    re.IGNORECASE | re.VERBOSE,
)

_changed = WeakSet[BaseDatabaseWrapper]()


@functools.cache
def watch_sessions() -> None:
    """Called once the project is loaded, so that what its own receivers do at a connect does not count."""
    connection_created.connect(_watch)


def end_session(connection: BaseDatabaseWrapper) -> None:
    if connection.connection is not None:
        connection.connection.close()  # or Django's pool would keep it
        connection.close()


def end_session_if_changed(connection: BaseDatabaseWrapper) -> None:
    if connection in _changed:
        _changed.discard(connection)
        end_session(connection)


def _watch(connection: BaseDatabaseWrapper, **_: object) -> None:
    _changed.discard(connection)
    if connection.vendor == "postgresql" and _note_change not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, _note_change)  # `execute_wrapper()` takes its own off the end


def _note_change(execute: Callable[..., Any], sql: Any, params: Any, many: bool, context: Any) -> Any:
    if _OUTLASTS_TRANSACTION.search(str(sql)):
        _changed.add(context["connection"])
    return execute(sql, params, many, context)
