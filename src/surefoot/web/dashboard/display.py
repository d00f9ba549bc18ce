"""How values look on a page."""

import re
from datetime import datetime

from markupsafe import Markup

from surefoot._admin import words
from surefoot._common.records import JobInfo

_LONGEST_JSON = 20_000
_UNSEEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"?|\{\s*\}|\[\s*\]|[][{},:]|[^][{},:"\s]+')


def visible(value: object) -> object:
    """Text with the characters spelled out that would vanish, or would turn the text around them backwards."""
    if isinstance(value, Markup) or not isinstance(value, str) or value.isprintable():
        return value
    return _UNSEEN.sub(lambda found: found[0].encode("unicode_escape").decode(), value)


def abridged(text: str, longest: int = 100) -> str:
    """Long names mostly differ at their ends, so it is the middle that goes."""
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[-longest // 2 :]}"


def number(count: int) -> str:
    return f"{count:,}"


def compact(amount: float) -> str:
    """Three digits at most."""
    for size, unit in (1e9, "B"), (1e6, "M"), (1e3, "k"):
        if amount >= size * 0.9995:
            return f"{amount / size:.3g}{unit}"
    return f"{amount:.3g}" if amount >= 1 else f"{amount:.2f}".rstrip("0").rstrip(".")


def rate(amount: float) -> str:
    """Only nothing reads as 0."""
    return "<0.01" if 0 < amount < 0.01 else compact(amount)


def share(part: float) -> str:
    """Only none reads as 0%, and only all as 100%."""
    return "<0.1%" if 0 < part < 0.001 else ">99.9%" if 0.999 < part < 1 else f"{round(part * 100, 1):g}%"


def age(moment: datetime, now: datetime) -> str:
    """Rough enough that a live page holds still."""
    ahead = (moment - now).total_seconds()
    if abs(ahead) < 1:
        return "now"
    rough = f"{abs(ahead):.0f}s" if abs(ahead) < 59 else words.duration(abs(ahead) // 60 * 60 or 60)
    return f"in {rough}" if ahead > 0 else f"{rough} ago"


def complaint(job: JobInfo) -> str:
    return words.complaint(job.error_code, job.error)[:300]


def percent(share: float) -> str:
    return f"{min(max(share, 0), 1):.2%}"


def indented(text: str) -> str:
    """JSON laid out on lines. It is never parsed, so each number stays as it was written."""
    parts, depth = [], 0
    for token in _JSON_TOKEN.findall(text[:_LONGEST_JSON]):
        depth += (token in "{[") - (token in "}]")
        line = "\n" + "  " * depth
        parts.append(
            token + line if token in "{[," else line + token if token in "}]" else ": " if token == ":" else token
        )
    if len(text) > _LONGEST_JSON:
        parts.append(f"\n… and {len(text) - _LONGEST_JSON:,} more characters, which `surefoot show --full` prints")
    return "".join(parts)
