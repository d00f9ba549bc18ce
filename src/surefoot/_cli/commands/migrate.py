"""The command `migrate`."""

from typing import Annotated

import typer

from surefoot._app.app import App
from surefoot._app.loader import load_app
from surefoot._app.manifest import publish, schedule_specs, task_specs
from surefoot._cli.inputs import APP_HELP
from surefoot._cli.terminal import say
from surefoot._db.session import blocking


def migrate(app_path: Annotated[str | None, typer.Argument(metavar="APP", help=APP_HELP)] = None) -> None:
    """Create or upgrade the schema. With APP, also publish its tasks and schedules.

    It is safe to repeat, and to run under load.
    """
    app = load_app(app_path, App) if app_path else App()
    tasks = task_specs(app)
    database = app.client.database
    before, after = database.migrate()
    say(f"The schema is {'already at' if before == after else 'now at'} version {after}.")
    if app_path:
        blocking(publish(database.blocking, app_path, tasks, schedule_specs(app), awaited=False))
        say(f"Published {len(tasks)} task(s) and {len(app.schedules)} schedule(s).")
