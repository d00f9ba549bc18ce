"""Reading what is typed, and the options that commands share."""

import json
import sys
from datetime import datetime
from typing import Annotated, Any, NamedTuple, NoReturn

import typer

from surefoot import checks
from surefoot.content import DEEPEST, LARGEST
from surefoot.errors import InvalidInput

JobId = Annotated[str, typer.Argument(metavar="ID", help="The job's id.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


class Json(NamedTuple):
    text: str
    value: Any


def read_json(argument: str, what: str) -> Json:
    """The argument itself or, for `-`, standard input."""
    data = sys.stdin.buffer.read(LARGEST + 1) if argument == "-" else argument.encode(errors="surrogateescape")
    if len(data) > LARGEST:
        raise InvalidInput(f"{what} is over the limit of 1 MiB of JSON: store large content as a file")
    try:
        text = data.decode("utf-8-sig").strip()
        return Json(text, json.loads(text, parse_constant=_refuse_constant))
    except UnicodeDecodeError:
        raise InvalidInput(f"{what} is not UTF-8: convert it first") from None
    except RecursionError:
        raise InvalidInput(f"{what} is nested more than {DEEPEST} levels deep: flatten it") from None
    except ValueError as error:
        raise InvalidInput(
            f"{what} is not JSON ({error}): put text in double quotes and the whole in single quotes, "
            """as in '{"name": "text"}'"""
        ) from None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"JSON has no {name}")


def read_instant(option: str, text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
        checks.instant(option, moment)
    except ValueError:
        checks.refuse(option, "a date and time with its zone, such as 2030-01-31T09:00Z or 2030-01-31T10:00+01", text)
    return moment


def read_choice(what: str, given: str, choices: list[str]) -> str:
    if given.lower() not in choices:
        hint = checks.suggestion(given.lower(), choices) or f": choose from {', '.join(choices)}"
        raise InvalidInput(f"{given!r} is not {what}{hint}")
    return given.lower()
