"""The commands, and what happens around each: `.env` before, and one clear message for an error."""

import sys

import typer
from dotenv import load_dotenv

from surefoot.cli import serving
from surefoot.errors import SurefootError

cli = typer.Typer(
    help="Durable background jobs on PostgreSQL.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in serving.migrate, serving.worker:
    cli.command()(command)


def main() -> None:
    load_dotenv(".env")
    try:
        cli(prog_name="surefoot")
    except SurefootError as error:
        sys.exit(f"error: {error}")
