"""One test's database, file store and keys, in the place of the real ones."""

import contextlib
import tempfile
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from surefoot import sealing
from surefoot._app.app import App
from surefoot._common import validation
from surefoot._db.conninfo import Password
from surefoot.errors import ConfigurationError
from surefoot.files import Files
from surefoot.files.current import URL_VARIABLE
from surefoot.sealing.settings import PRIVATE_KEY, PUBLIC_KEY, VAULT_KEY
from surefoot.testing.clock import Clock
from surefoot.testing.queue import Queue
from surefoot.testing.server import Server, libpq_variables

if TYPE_CHECKING:
    import pytest


class _Places(NamedTuple):
    url: str
    folder: str


class Site(contextlib.ExitStack):
    """The environment changes too, so that other apps and subprocesses of the test find the same places.

    That goes through the test's own `monkeypatch`, which undoes these changes and the test's in the right order.
    """

    def __init__(self, server: Server, monkeypatch: "pytest.MonkeyPatch") -> None:
        super().__init__()
        self._server = server
        self._monkeypatch = monkeypatch
        self._clock = Clock()
        self._queues: dict[App, Queue] = {}

    def queue_of(self, app: App) -> Queue:
        if not isinstance(app, App):
            validation.refuse("what surefoot_queue() is given", "a surefoot.App", app)
        if app not in self._queues:
            self._redirect(app)
            queue = self._queues[app] = Queue(app, self._places.url, self._clock, self._server)
            self.callback(queue._close)
        return self._queues[app]

    @cached_property
    def _places(self) -> _Places:
        url = self.enter_context(self._server.database())
        folder = self.enter_context(tempfile.TemporaryDirectory(prefix="surefoot-files-"))
        for name in [*libpq_variables(), PUBLIC_KEY, PRIVATE_KEY, VAULT_KEY]:
            self._monkeypatch.delenv(name, raising=False)
        for name, value in {"SUREFOOT_DATABASE_URL": url, URL_VARIABLE: folder, **_new_keys()}.items():
            self._monkeypatch.setenv(name, value)
        return _Places(url, folder)

    def _redirect(self, app: App) -> None:
        url, folder = self._places
        self.callback(_point, app, app.client.url, app.client.password, app.task_url, app.files)
        _point(app, url, None, None, Files(folder))
        self.callback(setattr, app.client, "is_apart", False)
        app.client.is_apart = True


def _point(app: App, url: str | None, password: Password | None, task_url: str | None, files: Files) -> None:
    app.close()
    app.client.url, app.client.password, app.task_url, app.files = url, password, task_url, files


def _new_keys() -> dict[str, str]:
    try:
        public, private = sealing.new_key_pair()
    except ConfigurationError:  # the extra is not installed, so nothing can be sealed
        return {}
    return {PUBLIC_KEY: public, PRIVATE_KEY: private}
