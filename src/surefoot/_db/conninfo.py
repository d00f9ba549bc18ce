"""Connection strings whose password is asked for at each connect, as one that rotates must be."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from typing import Any, Self

from psycopg.conninfo import make_conninfo

from surefoot.errors import ConfigurationError, DatabaseUnavailable, SurefootError

Password = str | Callable[[], str | Awaitable[str]]
Credentials = Callable[[], Mapping[str, str]]  # gives libpq's `password`, and perhaps `user`; it may block

_PATIENCE = 10.0
_TOO_SLOW = f"the password callable gave no answer within {_PATIENCE:g} s: check the service that it asks"


class Conninfo(str):
    """A libpq connection string that knows whom to ask for its credentials. Change it only with `amended`."""

    credentials: Credentials | None

    def __new__(cls, text: str, credentials: Credentials | None = None) -> Self:
        self = super().__new__(cls, text)
        self.credentials = credentials
        return self


def amended(conninfo: str, **parameters: Any) -> Conninfo:
    return Conninfo(make_conninfo(conninfo, **parameters), _credentials_in(conninfo))


def current(conninfo: str) -> str:
    """What to connect with now."""
    if (credentials := _credentials_in(conninfo)) is None:
        return conninfo
    try:
        return make_conninfo(conninfo, **_ask(credentials).result(_PATIENCE))
    except TimeoutError:
        raise DatabaseUnavailable(_TOO_SLOW) from None


async def acurrent(conninfo: str) -> str:
    if (credentials := _credentials_in(conninfo)) is None:
        return conninfo
    try:
        return make_conninfo(conninfo, **await asyncio.wait_for(asyncio.wrap_future(_ask(credentials)), _PATIENCE))
    except TimeoutError:
        raise DatabaseUnavailable(_TOO_SLOW) from None


def credentials_from(password: Password | None) -> Credentials | None:
    def credentials() -> dict[str, str]:
        given: object = password() if callable(password) else password
        if inspect.isawaitable(given):
            given = asyncio.run(asyncio.wait_for(given, _PATIENCE))
        if not isinstance(given, str):
            raise ConfigurationError(f"the database's password must be a str, not {type(given).__name__}")
        return {"password": given}

    return None if password is None else credentials


def _credentials_in(conninfo: str) -> Credentials | None:
    return conninfo.credentials if isinstance(conninfo, Conninfo) else None


def _ask(credentials: Credentials) -> Future[Mapping[str, str]]:
    """On a thread of its own: a call that hangs holds up no event loop and no exit, and waits for no busy executor."""
    answer: Future[Mapping[str, str]] = Future()
    answer.set_running_or_notify_cancel()

    def call() -> None:
        try:
            answer.set_result(credentials())
        except SurefootError as error:
            answer.set_exception(error)
        except Exception as error:
            failure = DatabaseUnavailable(  # without the error's message, which may hold a secret
                f"the password callable raised {type(error).__name__}: check the service that it asks"
            )
            failure.__cause__ = error
            answer.set_exception(failure)

    threading.Thread(target=call, name="surefoot-password", daemon=True).start()
    return answer
