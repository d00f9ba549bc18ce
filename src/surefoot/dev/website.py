"""The API and the dashboard of `surefoot dev`. As a script, this is their server."""

import contextlib
import signal
import socket
import sys
from datetime import timedelta

from surefoot._admin.tokens import id_of, mint
from surefoot._app.app import App
from surefoot._app.loader import load_app
from surefoot._common import logs
from surefoot._db import tokens
from surefoot._db.address import Address
from surefoot._db.database import Database
from surefoot._db.session import blocking
from surefoot.dev.watchdog import Watchdog
from surefoot.errors import ConfigurationError, SurefootError
from surefoot.web import check_installed
from surefoot.web.listening import DEFAULT_HOST, DEFAULT_PORT, listen, url_of

_TOKEN_LIFETIME = timedelta(days=7)  # for when `dev` is killed, and cannot take its token back


class Website:
    """The socket outlives each server, so that the address stays and a request during a reload only waits."""

    def __init__(self, app_path: str) -> None:
        self._app_path = app_path
        self._listener: socket.socket | None = None
        self._server: Watchdog | None = None
        self._token: tuple[Database, str] | None = None

    def open(self, address: Address) -> list[str]:
        """Make a token in this database. Returns the lines that tell the developer."""
        try:
            check_installed()
        except ConfigurationError as error:
            return [f"Web:      off, since {error}"]
        if self._listener is None:
            try:
                self._listener = listen(DEFAULT_HOST, DEFAULT_PORT)
            except ConfigurationError:
                self._listener = listen(DEFAULT_HOST, 0)
        self._forget_token()
        with contextlib.closing(Database(address)) as database:
            token = blocking(mint(database.blocking, name="surefoot dev", admin=True, expires=_TOKEN_LIFETIME))
        self._token = database, token
        return [f"Web:      {url_of(self._listener)}/sign-in#{token}", f"Token:    {token}"]

    def restart(self) -> None:
        self._stop()
        if self._listener:
            shared = [self._listener.fileno()]
            command = [sys.executable, "-P", "-m", __name__, self._app_path, str(shared[0])]
            self._server = Watchdog(command, options={"pass_fds": shared}, hold=shared)

    def close(self) -> None:
        self._stop()
        self._forget_token()
        if self._listener:
            self._listener.close()

    def _stop(self) -> None:
        if self._server:
            self._server.stop(signal.SIGTERM)
            self._server = None

    def _forget_token(self) -> None:
        if self._token:
            (database, token), self._token = self._token, None
            with contextlib.suppress(SurefootError), contextlib.closing(database):
                blocking(tokens.revoke_token(database.blocking, id_of(token), forget=True))


def _serve(app_path: str, descriptor: int) -> None:
    from surefoot.web import create_app
    from surefoot.web.server import run_server

    listener = socket.socket(fileno=descriptor)
    listener.set_inheritable(False)
    with contextlib.suppress(ConfigurationError):  # the code has broken again, and the worker says so
        app = load_app(app_path, App)
        logs.configure(logs.LogSettings())
        run_server(create_app(app), listener, grace=2)


if __name__ == "__main__":
    _serve(sys.argv[1], int(sys.argv[2]))
