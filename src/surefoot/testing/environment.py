"""One test's database, file store and keys, in the place of the real ones."""

import contextlib
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

from surefoot import sealing
from surefoot._app.app import App
from surefoot._common import validation
from surefoot._db.conninfo import Password
from surefoot._worker.inline.drainer import queues_of_tests
from surefoot.errors import ConfigurationError
from surefoot.files import Files
from surefoot.files.location import URL_VARIABLE
from surefoot.sealing.settings import PRIVATE_KEY, PUBLIC_KEY, VAULT_KEY
from surefoot.testing.clock import Clock
from surefoot.testing.queue import Queue
from surefoot.testing.server import Server, libpq_variables

SetVariable = Callable[[str, str | None], None]


class Environment(contextlib.ExitStack, ABC):
    """The environment variables change too, so that other apps and subprocesses of the test find the same places.

    Under pytest that goes through the test's own `monkeypatch`, which undoes these and the test's in the right order.
    """

    def __init__(self, set_variable: SetVariable) -> None:
        super().__init__()
        self._set_variable = set_variable
        self._clock = Clock()
        self._queues: dict[App, Queue] = {}

    def queue_of(self, app: App, *, eager: bool | None = None) -> Queue:
        if not isinstance(app, App):
            validation.refuse("the app for a test's queue", "a surefoot.App", app)
        if app not in self._queues:
            url = self._url_for(app)
            self._set_variable("SUREFOOT_DATABASE_URL", url)
            self.callback(_redirect, app, app.client.url, app.client.password, app.task_url, app.files)
            _redirect(app, url, None, None, Files(self._folder))
            self._attach(app)
            queue = self._queues[app] = queues_of_tests[app] = Queue(app, url, self._clock)
            self.callback(queues_of_tests.pop, app, None)
            self.callback(queue._close)
        if eager is not None:
            self.callback(setattr, app, "eager", app.eager)
            app.eager = eager
        return self._queues[app]

    @abstractmethod
    def _url_for(self, app: App) -> str: ...

    @abstractmethod
    def _attach(self, app: App) -> None: ...

    @cached_property
    def _folder(self) -> str:
        folder = self.enter_context(tempfile.TemporaryDirectory(prefix="surefoot-files-"))
        keys = dict.fromkeys([PUBLIC_KEY, PRIVATE_KEY, VAULT_KEY]) | _new_keys()
        for name, value in {URL_VARIABLE: folder, **keys}.items():
            self._set_variable(name, value)
        return folder


class SeparateEnvironment(Environment):
    """A database that only the jobs use."""

    def __init__(self, set_variable: SetVariable, server: Server) -> None:
        super().__init__(set_variable)
        self._server = server

    def _url_for(self, app: App) -> str:
        return self._url

    def _attach(self, app: App) -> None:
        self.callback(setattr, app.client, "is_apart", False)
        app.client.is_apart = True

    @cached_property
    def _url(self) -> str:
        url = self.enter_context(self._server.database())
        for name in libpq_variables():
            self._set_variable(name, None)
        return url


def _redirect(app: App, url: str | None, password: Password | None, task_url: str | None, files: Files) -> None:
    app.close()
    app.client.url, app.client.password, app.task_url, app.files = url, password, task_url, files


def _new_keys() -> dict[str, str]:
    try:
        public, private = sealing.new_key_pair()
    except ConfigurationError:  # the extra is not installed, so nothing can be sealed
        return {}
    return {PUBLIC_KEY: public, PRIVATE_KEY: private}
