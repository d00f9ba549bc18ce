"""The command `serve`. The web libraries are imported only when it runs."""

import contextlib
import logging
import re
from typing import Annotated

import typer

from surefoot._app.app import App
from surefoot._app.loader import load_app
from surefoot._app.manifest import task_specs
from surefoot._cli.inputs import AppPath, LogFormat, LogLevel, read_address
from surefoot._common import logs, validation
from surefoot._db import tokens
from surefoot._db.session import blocking
from surefoot._worker.relay import Relay
from surefoot.errors import DatabaseUnavailable
from surefoot.web import check_installed
from surefoot.web.listening import DEFAULT_HOST, DEFAULT_PORT, listen

_DEFAULT_ADDRESS = f"{DEFAULT_HOST}:{DEFAULT_PORT}"


def serve(
    app_path: AppPath,
    bind: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where to listen.")] = _DEFAULT_ADDRESS,
    max_upload: Annotated[int, typer.Option(metavar="MIB", help="The largest file that a client may upload.")] = 100,
    dashboard: Annotated[bool, typer.Option(help="Serve the dashboard too. It needs the database level admin.")] = True,
    root_path: Annotated[str, typer.Option(metavar="PATH", help="A prefix that a proxy takes off each path.")] = "",
    log_level: LogLevel = "info",
    log_format: LogFormat = "text",
) -> None:
    """Serve the HTTP API and the dashboard. See docs/http.md."""
    address = read_address("--bind", bind)
    validation.integer("--max-upload", max_upload, lowest=0)
    if not re.fullmatch(r"(/[\w.~-]+)*/?", root_path, re.ASCII):
        validation.refuse("--root-path", "a path such as /jobs", root_path)
    check_installed()
    from surefoot.web import create_app
    from surefoot.web.server import run_server

    app = load_app(app_path, App)
    logs.configure(logs.LogSettings(log_level, log_format))
    task_specs(app)  # an annotation that cannot be read should stop the start, not fail a request
    _check_database(app)
    application = create_app(app, dashboard=dashboard, max_upload=max_upload * 1024 * 1024)
    with listen(*address) as listener, contextlib.closing(Relay()):
        run_server(application, listener, root_path=root_path.rstrip("/"))


def _check_database(app: App) -> None:
    """A wrong setting stops the start. An outage does not: requests get 503 until it is over."""
    with contextlib.closing(app):
        try:
            blocking(tokens.authenticate(app.client.database.blocking, []))
        except DatabaseUnavailable as error:
            logging.getLogger("surefoot").warning("%(error)s", {"error": str(error)})
