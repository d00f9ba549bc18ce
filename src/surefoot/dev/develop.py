"""`surefoot dev`: a database with the schema, and a worker and a web server that follow the code."""

import contextlib
import os
import shlex
import signal
import sys
from pathlib import Path
from urllib.parse import quote

from psycopg.conninfo import conninfo_to_dict

from surefoot._common.logs import word
from surefoot._common.processes import interrupt_once
from surefoot._db.address import Address, find_address
from surefoot._db.database import Database
from surefoot._worker.passwords import PasswordAgent
from surefoot.dev import changes
from surefoot.dev.postgres import Postgres
from surefoot.dev.probe import database_of
from surefoot.dev.watchdog import Watchdog
from surefoot.dev.website import Website
from surefoot.errors import BrokenImport, ConfigurationError, SurefootError
from surefoot.files.location import URL_VARIABLE as FILES_VARIABLE

_DATABASE_VARIABLE = "SUREFOOT_DATABASE_URL"


def develop(app_path: str) -> None:
    """Run until SIGINT or SIGTERM."""
    interrupt_once()
    directories = changes.code_directories(app_path)
    with (
        contextlib.suppress(KeyboardInterrupt),
        contextlib.closing(Stack(app_path, Path.cwd() / ".surefoot")) as stack,
        contextlib.closing(changes.watch_code(directories)) as ticks,
    ):
        next(ticks)  # From here on no change is missed.
        try:
            stack.start()
        except BrokenImport as error:  # Any other error is not for an edit to mend.
            _wait_for_an_edit(f"error: {error}")
        for changed in ticks:
            if changed:
                _reload(stack, changed)
            elif stack.worker and not stack.worker.running:
                stack.stop_worker()
                _wait_for_an_edit("The worker has stopped.")


def _reload(stack: "Stack", changed: list[Path]) -> None:
    others = f" and {len(changed) - 1} more" if changed[1:] else ""
    _say(f"{word(os.path.relpath(changed[0]))}{others} changed: reloading.")
    stack.stop_worker()
    changes.forget_bytecode(changed)
    try:
        stack.start()
    except SurefootError as error:
        _wait_for_an_edit(f"error: {error}")


class Stack:
    """What an app needs to run. Settings reach the app through this process's environment."""

    def __init__(self, app_path: str, home: Path) -> None:
        self.worker: Watchdog | None = None
        self._app_path = app_path
        self._home = home
        self._postgres = Postgres(home / "postgres")
        self._website = Website(app_path)
        self._agent = PasswordAgent(app_path)
        self._migrated: Address | None = None
        self._own_files = None if os.environ.get(FILES_VARIABLE) else home / "files"
        if self._own_files:
            os.environ[FILES_VARIABLE] = str(self._own_files)

    def start(self) -> None:
        self._agent.close()  # it has the old code
        address = database_of(self._app_path, self._agent)
        if address is None:
            os.environ[_DATABASE_VARIABLE] = self._postgres.url()
            address = find_address(None)
        # The printed URL may well have been copied into .env.
        embedded = conninfo_to_dict(address.conninfo).get("host") == conninfo_to_dict(self._postgres.url())["host"]
        if embedded or self._own_files:
            self._make_home()
        if embedded:
            self._postgres.start()
        if address != self._migrated:
            Database(address).migrate()
            self._migrated = address
            self._introduce(address, embedded, self._website.open(address))
        self.worker = Watchdog([sys.executable, "-P", "-m", "surefoot.dev.worker", self._app_path])
        self._website.restart()  # only now, so that the dashboard stays up while the code is broken

    def stop_worker(self) -> None:
        if self.worker:
            self.worker.stop(signal.SIGTERM)
            self.worker = None

    def close(self) -> None:
        self.stop_worker()
        self._website.close()
        self._agent.close()
        self._postgres.stop()

    def _make_home(self) -> None:
        try:
            (self._own_files or self._home).mkdir(parents=True, exist_ok=True)
            (self._home / ".gitignore").write_text("*\n")
        except OSError as error:
            raise ConfigurationError(
                f"cannot keep data in {self._home}: {error.strerror}; "
                f"run this from a directory that you can write to, or set {_DATABASE_VARIABLE} and {FILES_VARIABLE}"
            ) from None

    def _introduce(self, address: Address, embedded: bool, website: list[str]) -> None:
        settings = {}
        if embedded:
            _say(f"Database: an embedded PostgreSQL, with its data in {self._postgres.data_dir}")
            settings[_DATABASE_VARIABLE] = self._postgres.url(str(conninfo_to_dict(address.conninfo).get("dbname")))
        else:
            _say(f"Database: {_without_secrets(address)}")
        if self._own_files:
            _say(f"Files:    {self._own_files}")
            settings[FILES_VARIABLE] = str(self._own_files)
        for line in website:
            _say(line)
        if settings:
            _say("\nFor your application and for other surefoot commands:\n")
            for name, value in settings.items():
                _say(f"  export {name}={shlex.quote(value)}")
        _say("\nCode is reloaded when it changes. Ctrl-C stops everything.\n")


def _without_secrets(address: Address) -> str:
    options = conninfo_to_dict(address.conninfo)
    user, host, port, database = (quote(str(options.get(name, "")), "") for name in ("user", "host", "port", "dbname"))
    if not (host or database):
        return "the one that the PG* variables name"
    return f"postgresql://{user and user + '@'}{host}{port and ':' + port}/{database}"


def _wait_for_an_edit(reason: str) -> None:
    print(f"{reason}\nWaiting for the code to change.", file=sys.stderr)


def _say(text: str) -> None:
    print(text, flush=True)
