"""From a file's bytes to chunks of text."""

import re
import unicodedata

import chardet
from semantic_text_splitter import TextSplitter

# What a log holds for a terminal: colours, cursor moves, titles and links.
TERMINAL_CODES = r"(?:\x1b\(B)?\x1b\[[0-?]*[ -/]*[@-~]\x0f?|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[78=>M]"
BELLS_AND_BACKSPACES = bytes.maketrans(b"\a\b", b"  ")  # blanked, since dropping a byte would shift UTF-16
CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f]")  # PostgreSQL cannot store NUL
LIKE_ASCII = ["utf-7", "hz"]  # rare, and source code can pass for them
SPLITTER = TextSplitter((1500, 2000), overlap=200)  # the overlap keeps a phrase at a boundary whole


def decode(data: bytes) -> str | None:
    """None for a binary file."""
    # With these left in, a log would pass for binary.
    plain = re.sub(TERMINAL_CODES.encode(), b"", data).translate(BELLS_AND_BACKSPACES)
    found = chardet.detect(plain, max_bytes=len(data) + 1, prefer_superset=True, exclude_encodings=LIKE_ASCII)
    if found["encoding"] is None:
        return None
    return data.decode(found["encoding"], errors="replace")


def split(text: str) -> list[str]:
    return SPLITTER.chunks(CONTROLS.sub(" ", unicodedata.normalize("NFC", re.sub(TERMINAL_CODES, "", text))))
