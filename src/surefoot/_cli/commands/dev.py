"""The commands for development: `dev` and `demo`. What they need is imported only when they run."""

from pathlib import Path
from typing import Annotated

import typer

from surefoot._cli.inputs import AppPath


def dev(app_path: AppPath) -> None:
    """Run a database, a worker and the dashboard, and reload when code changes. See docs/development.md."""
    from surefoot.dev.develop import develop

    develop(app_path)


def demo(
    directory: Annotated[
        Path | None, typer.Argument(metavar="DIR", help="The files to work on. Default: Python's standard library.")
    ] = None,
) -> None:
    """Kill a worker in the middle of real work, and see what each guarantee does."""
    from surefoot.dev.demo import run_demo

    raise typer.Exit(run_demo(directory))
