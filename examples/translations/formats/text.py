"""Turn bytes into text, and back."""

import codecs
import re
from contextlib import suppress

import chardet

from .entry import Refused

# Those in which Windows and Excel save. The fewer there are, the less often a short file is taken for another.
_ENCODINGS = """
    ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be iso8859-1 iso8859-2 iso8859-15 koi8-r
    cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp1257 cp874 cp932 shift_jis euc-jp cp949 big5 gb18030
""".split()  # noqa: SIM905
_C1_CONTROL = re.compile("[\x80-\x9f]")  # no text has one, but a Windows file that is read as ISO 8859 does


def decode(data: bytes, named: str | None, declaration: re.Pattern[str] | None) -> tuple[str, str]:
    """The text and its encoding: the one that the user names, else the one that the file declares, else a guess."""
    encoding = named or _declared(data, declaration) or _detected(data)
    try:
        if codecs.lookup(encoding).name in ("utf-8", "ascii"):
            encoding = "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"
        return data.decode(encoding).removeprefix("\ufeff"), encoding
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
    guesses = chardet.detect_all(
        data,
        ignore_threshold=True,
        max_bytes=len(data) or 1,
        include_encodings=_ENCODINGS,
        no_match_encoding=None,
        compat_names=False,
    )
    # The fewer bytes there are outside ASCII, the wider the lead that the best guess needs over a different reading.
    evidence = len(data) - len(data.decode("ascii", "ignore"))
    lead = 4 if evidence < 8 else 1.25 if evidence < 100 else 1.08
    readings: dict[str, str] = {}
    for guess in guesses:
        if (encoding := guess["encoding"]) and guess["confidence"] * lead >= guesses[0]["confidence"]:
            with suppress(UnicodeError):
                text = data.decode(encoding)
                if not (encoding.startswith("iso8859") and _C1_CONTROL.search(text)):
                    readings.setdefault(text, encoding)
    if not readings:
        raise Refused(
            "unknown_encoding", "The file's encoding cannot be told. Give its `encoding`, or save it as UTF-8."
        )
    best, *rivals = readings.values()
    if rivals:
        raise Refused(
            "ambiguous_encoding",
            f"The file reads differently as {best} and as {' or '.join(rivals[:3])}. "
            "Give its `encoding`, or save it as UTF-8.",
        )
    return best
