"""Turn bytes into text, and back."""

import codecs
import re
from contextlib import suppress

import chardet

from .entry import Refused
from .splicing import lines_of

_IN_USE = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO
_WRITING_A_MARK = {"utf-8": "utf-8-sig"} | {
    f"utf-{bits}-{order}": f"utf-{bits}" for bits in (16, 32) for order in ("le", "be")
}
_ENOUGH = 8  # bytes that are not UTF-8. Fewer may be a word in any of several encodings, or a row pasted into UTF-8


def decode(data: bytes, named: str | None, declaration: re.Pattern[str] | None) -> tuple[str, str]:
    """The text and its encoding: the one that the user names, else the one that the file declares, else a guess."""
    stated = named or _declared(data, declaration)
    encoding = stated or _detected(data)
    try:
        if (name := codecs.lookup(encoding).name) == "ascii" and not data.isascii():
            encoding = name = "utf-8"
        text = _decoded(data, encoding)
    except (LookupError, ValueError):
        raise _unknown("The encoding that is named or declared for the file is not a known one") from None
    if text.startswith("\ufeff"):
        return text.lstrip("\ufeff"), _WRITING_A_MARK.get(name, encoding)
    # A guess from ASCII alone says nothing of how to write other characters.
    return text, "utf-8" if not stated and text.isascii() and len(text) == len(data) else encoding


def _decoded(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = len(lines_of(error.object[: error.end].decode(encoding, "replace")))
    raise _unknown(f"Line {line} is not in the encoding that is named or declared for the file")


def _unknown(cause: str) -> Refused:
    return Refused("unknown_encoding", f"{cause}. Give the right `encoding`, such as cp1250, or mend it in UTF-8.")


def encode(text: str, encoding: str, declaration: re.Pattern[str] | None, utf8: str) -> bytes:
    """In the file's own encoding if that has every character, and otherwise in UTF-8."""
    with suppress(UnicodeEncodeError):
        return text.encode(encoding)
    if declaration and (match := declaration.search(text)):
        text = text[: match.start(1)] + "UTF-8" + text[match.end(1) :]
    return text.encode(utf8)


def _declared(data: bytes, declaration: re.Pattern[str] | None) -> str | None:
    """A byte order mark outranks the declaration, and so does being able to read `UTF-16` as ASCII."""
    if data.startswith(codecs.BOM_UTF8):
        return "utf-8"
    match = declaration and declaration.search(data.decode("latin-1"))
    return match[1] if match and not re.match(r"utf-?(16|32)", match[1], re.IGNORECASE) else None


def _detected(data: bytes) -> str:
    encoding = chardet.detect(data, encoding_era=_IN_USE, max_bytes=len(data) or 1, compat_names=False)["encoding"]
    telling = len(data) - len(data.decode("utf-8", "ignore").encode())
    if not encoding or (0 < telling < _ENOUGH and not encoding.startswith("utf")):
        raise Refused(
            "ambiguous_encoding",
            "The file's encoding cannot be told. If it has only one, give its `encoding`, such as cp1250. "
            "If it mixes two, open it as UTF-8, type the broken letters again and save it.",
        )
    return encoding
