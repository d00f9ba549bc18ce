"""Reading what is typed, and the options that commands share."""

import re
import sys
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple

import typer

from surefoot._admin.verbatim import strict_decoder
from surefoot._common import logs, validation
from surefoot._serialization.annotated import as_plain
from surefoot._serialization.codec import DEEPEST, LARGEST, codec_for
from surefoot.errors import InvalidInput

APP_HELP = "The app, as module:attribute."
AppPath = Annotated[str, typer.Argument(metavar="APP", help=APP_HELP)]
JobId = Annotated[str, typer.Argument(metavar="ID", help="The job's id.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
LogLevel = Annotated[
    Literal["debug", "info", "warning", "error", "critical"],
    typer.Option(case_sensitive=False, help="The lowest level to log."),
]
LogFormat = Annotated[logs.LogFormat, typer.Option(case_sensitive=False, help="The format of the log.")]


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
        return Json(as_plain(text), strict_decoder.decode(text))
    except UnicodeDecodeError:
        raise InvalidInput(f"{what} is not UTF-8: convert it first") from None
    except RecursionError:
        raise InvalidInput(f"{what} is nested more than {DEEPEST} levels deep: flatten it") from None
    except ValueError as error:
        raise InvalidInput(
            f"{what} is not JSON ({error}): put text in double quotes and the whole in single quotes, "
            """as in '{"name": "text"}'"""
        ) from None


def read_value(argument: str, what: str) -> str:
    """A signal's value or a result, as it was typed: writing it anew would round its numbers."""
    given = read_json(argument, what)
    codec_for(Any, what).encode(given.value)  # refuses what no job could read
    return given.text


def read_instant(option: str, text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
        validation.instant(option, moment)
    except ValueError:
        validation.refuse(
            option, "a date and time with its zone, such as 2030-01-31T09:00Z or 2030-01-31T10:00+01", text
        )
    return moment


def read_address(option: str, text: str, *, default_host: str | None = None) -> tuple[str, int]:
    found = re.fullmatch(r"(?:\[([\w:.%]{2,63})\]|((?:[\w-]{1,63}(?:\.|(?=:)))*)):(\d{1,5})", text, re.ASCII)
    if not (found and (host := found[1] or found[2] or default_host) and int(found[3]) <= 65535):
        raise InvalidInput(f"{option} takes HOST:PORT, such as 127.0.0.1:8000 or [::]:8000, not {text!r}")
    return host, int(found[3])


def read_choice(what: str, given: str, choices: list[str]) -> str:
    if given.lower() not in choices:
        hint = validation.suggestion(given.lower(), choices) or f": choose from {', '.join(choices)}"
        raise InvalidInput(f"{given!r} is not {what}{hint}")
    return given.lower()
