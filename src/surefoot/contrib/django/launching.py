"""Handing a management command over to surefoot's command line, and the project over to the processes that follow."""

import json
import os
import subprocess
import sys
import sysconfig
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core import mail
from django.core.management import BaseCommand, CommandError
from django.db import connections

from surefoot.errors import ConfigurationError

APP_PATH = "surefoot.contrib.django.project:app"
BACKEND_VARIABLE = "SUREFOOT_DJANGO_BACKEND"
_NAMES_VARIABLE = "SUREFOOT_DJANGO_DATABASE_NAMES"
_TESTING_VARIABLE = "SUREFOOT_DJANGO_TESTING"


class Launcher(BaseCommand):
    """Whatever arguments Django does not know go to surefoot, so its options are defined in one place."""

    _is_whole_process = False  # as opposed to `call_command`, whose caller carries on

    def invocation(self, given: list[str], backend: str | None) -> tuple[list[str], dict[str, str]]:
        """The arguments of `surefoot`, and more variables for it."""
        raise NotImplementedError

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--backend", help="An alias in TASKS. Default: the first that is surefoot's.")

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> Any:
        parser: Any = super().create_parser(prog_name, subcommand, allow_abbrev=False, **kwargs)

        def parse_args(args: list[str]) -> Any:
            known, others = parser.parse_known_args(args)
            known.args = others
            return known

        parser.parse_args = parse_args
        return parser

    def run_from_argv(self, argv: list[str]) -> None:
        self._is_whole_process = True
        super().run_from_argv(argv)

    def handle(self, *given: str, backend: str | None, **_: Any) -> None:
        try:
            arguments, variables = self.invocation(list(given), backend)
            environment = os.environ | _describe_project(backend) | variables
        except ConfigurationError as error:
            raise CommandError(error) from None
        command = [sys.executable, "-P", "-m", "surefoot", *arguments]
        if self._is_whole_process:  # so that signals reach the supervisor, and it holds none of the project's code
            connections.close_all()
            sys.stdout.flush()
            os.execve(sys.executable, command, environment)
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
        self.stdout.write(done.stdout, ending="")
        if done.returncode:
            raise CommandError(f"surefoot exited with status {done.returncode}", returncode=done.returncode)


def _describe_project(backend: str | None) -> dict[str, str]:
    if not os.environ.get("DJANGO_SETTINGS_MODULE"):
        raise ConfigurationError("a worker's processes load the settings themselves: set DJANGO_SETTINGS_MODULE")
    return {
        "PYTHONPATH": os.pathsep.join(_own_paths()),
        "PYTHON_DOTENV_DISABLED": "1",  # a .env that the project has not loaded must not apply to workers alone
        BACKEND_VARIABLE: backend or "",
        _TESTING_VARIABLE: "1" if hasattr(mail, "outbox") else "",  # which Django's test environment adds
        _NAMES_VARIABLE: json.dumps(
            {alias: connections[alias].settings_dict["NAME"] for alias in connections}, default=str
        ),
    }


def _own_paths() -> list[str]:
    """Not the interpreter's, which it finds again, and which would break another Python that a task starts."""
    interpreters = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    paths = [Path(path).absolute() for path in sys.path]
    return [str(path) for path in paths if path.exists() and not any(map(path.is_relative_to, interpreters))]


def adopt_databases() -> None:
    """Use the databases of the command that started this process. Under test, they are not those in the settings."""
    if names := os.environ.get(_NAMES_VARIABLE):
        os.environ.pop("PYTHON_DOTENV_DISABLED", None)
        for alias, name in json.loads(names).items():
            settings.DATABASES[alias]["NAME"] = name


def adopt_test_environment() -> None:
    """If a test started this process, keep its tasks' mail from being sent, as Django does for the test itself."""
    if os.environ.get(_TESTING_VARIABLE):
        from django.test.utils import setup_test_environment

        setup_test_environment()
