"""Turn bytes into text, and back."""

import codecs
import re
from contextlib import suppress

import chardet

from .entry import Refused

_IN_USE = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO
_ENOUGH = 8  # bytes that are not UTF-8. Fewer may be a word in any of several encodings, or a row pasted into UTF-8


def decode(data: bytes, named: str | None, declaration: re.Pattern[str] | None) -> tuple[str, str]:
    """The text and its encoding: the one that the user names, else the one that the file declares, else a guess."""
    stated = named or _declared(data, declaration)
    encoding = stated or _detected(data)
    try:
        if codecs.lookup(encoding).name in ("utf-8", "ascii"):
            encoding = "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"
        text = data.decode(encoding).removeprefix("\ufeff")
        # A guess from ASCII alone says nothing of how to write other characters.
        return text, "utf-8" if not stated and text.isascii() and len(text) == len(data) else encoding
    except UnicodeError:
        cause = "The file is not in the encoding that is named or declared for it"
    except (LookupError, ValueError):
        cause = "The encoding that is named or declared for the file is not a known one"
    raise Refused("unknown_encoding", f"{cause}. Give the right `encoding`, such as cp1250, or save it as UTF-8.")


def encode(text: str, encoding: str, declaration: re.Pattern[str] | None) -> bytes:
    """In the file's own encoding if that has every character, and otherwise in UTF-8."""
    with suppress(UnicodeEncodeError):
        return text.encode(encoding)
    if declaration and (match := declaration.search(text)):
        text = text[: match.start(1)] + "UTF-8" + text[match.end(1) :]
    return text.encode()


def _declared(data: bytes, declaration: re.Pattern[str] | None) -> str | None:
    """A byte order mark outranks the declaration, and so does being able to read `UTF-16` as ASCII."""
    match = declaration and not data.startswith(codecs.BOM_UTF8) and declaration.search(data.decode("latin-1"))
    return match[1] if match and not re.match(r"utf-?(16|32)", match[1], re.IGNORECASE) else None


def _detected(data: bytes) -> str:
    encoding = chardet.detect(data, encoding_era=_IN_USE, max_bytes=len(data) or 1, compat_names=False)["encoding"]
    telling = len(data) - len(data.decode("utf-8", "ignore").encode())
    if not encoding or (0 < telling < _ENOUGH and not encoding.startswith("utf")):
        raise Refused(
            "ambiguous_encoding",
            "The file's encoding cannot be told, or it mixes two. Give its `encoding`, such as cp1250, "
            "or check its accents and save it as UTF-8.",
        )
    return encoding
