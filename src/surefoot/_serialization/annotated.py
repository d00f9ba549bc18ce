"""The stored form of JSON that has notes. The view `surefoot.jobs` knows it too, and shows only the value."""

import contextlib
import json
from typing import Any

NOTES_PREFIX = '{"$notes":'

Note = dict[str, Any]

_VALUE = ',"$value":'
_decoder = json.JSONDecoder()
_encoder = json.JSONEncoder(separators=(",", ":"), allow_nan=False)


class Outdated(LookupError):
    """A note does not fit today's code."""


def join(note: Note, text: str) -> str:
    """JSON that itself starts with the prefix gets an empty note, so that nobody's data is ever taken for notes."""
    if not (note or text.startswith(NOTES_PREFIX)):
        return text
    notes = _encoder.encode(note).replace("$", r"\u0024")  # so that SQL finds the value by its key
    return f"{NOTES_PREFIX}{notes}{_VALUE}{text}}}"


def as_plain(text: str) -> str:
    """The same JSON, written so that none of it is read as notes."""
    return "{ " + text[1:] if text.startswith(NOTES_PREFIX) else text


def split(text: str) -> tuple[Note, str]:
    if text.startswith(NOTES_PREFIX + "{"):
        with contextlib.suppress(ValueError, RecursionError):  # no column checks what was sealed: its reader refuses it
            note, end = _decoder.raw_decode(text, len(NOTES_PREFIX))
            if text.startswith(_VALUE, end):
                return note, text[end + len(_VALUE) : -1]
    return {}, text
