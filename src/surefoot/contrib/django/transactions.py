"""A transactional task's transaction, as the outermost `atomic()` block on Django's own connection."""

import contextlib
import logging
import re
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import psycopg
from django import db
from django.db import transaction

from surefoot import logs
from surefoot.contrib.django.connections import fresh_connections
from surefoot.db.borrowed.base import state_and_message
from surefoot.db.guarded import ends_transaction
from surefoot.errors import DatabaseUnavailable

log = logging.getLogger("surefoot")

_READ_ONLY = "25006"
_OUTLASTS_TRANSACTION = re.compile(
    r"""(?:^|;|\*/|--.*\n)\s*(?:set\s+(?!local\b|transaction\b|constraints\b)|reset\b|listen\b|prepare\b)
    | \b(?:create|into)\s+(?:or\s+replace\s+|local\s+|global\s+)?temp | \bpg_temp\. | \bwith\s+hold\b
    | \bpg_(?:try_)?advisory_lock | \bset_config\s*\((?![^()]*,\s*true\s*\))""",
    re.IGNORECASE | re.VERBOSE,
)

# What is entered on this from inside a job's transaction is left only after its commit or rollback.
outlasting: ContextVar[contextlib.ExitStack | None] = ContextVar("outlasting", default=None)


@contextlib.contextmanager
def job_transaction(database: str, first_statement: str) -> Iterator[object]:
    connection = db.connections[database]
    with fresh_connections(), contextlib.ExitStack() as outside:
        outside.callback(outlasting.reset, outlasting.set(outside))
        committed: list[bool] = []
        watch = outside.enter_context(_watching(connection))
        try:
            with _begin(database, first_statement), connection.execute_wrapper(watch):
                connection.on_commit(lambda: committed.append(True))
                yield connection
        except Exception as error:
            if not committed:
                raise
            log.error("a job has succeeded, but one of its on_commit callbacks raised %s", logs.origin(error))
        if not committed:
            raise transaction.TransactionManagementError("the task left an atomic() block open, so nothing committed")


@contextlib.contextmanager
def transactions_side_by_side(database: str, conninfo: str, first_statement: str) -> Iterator[object]:
    """Under the pytest fixture the jobs have a database to themselves. The ORM's writes still roll back with a job."""
    with transaction.atomic(database), psycopg.connect(conninfo) as conn:
        conn.execute(first_statement)
        yield conn


def _begin(database: str, first_statement: str) -> contextlib.ExitStack:
    connection = db.connections[database]
    if not connection.settings_dict["AUTOCOMMIT"]:
        raise DatabaseUnavailable(f"transactional tasks need AUTOCOMMIT in DATABASES[{database!r}]")
    try:
        with contextlib.ExitStack() as stack:
            stack.enter_context(transaction.atomic(database, durable=True))
            with connection.cursor() as cursor:
                cursor.execute(first_statement)
            return stack.pop_all()
    except db.Error as error:
        connection.close()
        reason = logs.trouble(error.__cause__ or error)
        raise DatabaseUnavailable(f"Django cannot use DATABASES[{database!r}]: {reason}") from None


@contextlib.contextmanager
def _watching(connection: Any) -> Iterator[Callable[..., Any]]:
    """Gives a wrapper for a task's statements, and afterwards ends a session that is not fit for the next job.

    Resetting it instead would undo what the project sets up when it connects.
    """
    unfit = False

    def watch(execute: Callable[..., Any], sql: Any, params: Any, many: bool, context: Any) -> Any:
        nonlocal unfit
        if ends_transaction(sql, context["cursor"].cursor):
            raise transaction.TransactionManagementError(
                "a transactional task commits together with its job, so it cannot commit or roll back: "
                "return to commit, raise to roll back, or use atomic() for a savepoint"
            )
        unfit = unfit or bool(_OUTLASTS_TRANSACTION.search(str(sql)))
        try:
            return execute(sql, params, many, context)
        except db.Error as error:
            unfit = unfit or state_and_message(error)[0] == _READ_ONLY
            raise

    try:
        yield watch
    finally:
        if unfit and connection.connection is not None:
            connection.connection.close()  # or Django's pool would keep it
            connection.close()
