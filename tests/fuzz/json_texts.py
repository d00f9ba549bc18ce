"""JSON from a request or the command line, which is scanned and passed on as written. Python's parser is the judge."""

import json
from datetime import date, datetime
from decimal import Decimal
from itertools import chain
from zoneinfo import ZoneInfo

from surefoot._admin.verbatim import Verbatim, to_json
from surefoot._cli.inputs import read_value
from surefoot._serialization import bounds
from surefoot._serialization.codec import codec_for
from surefoot.errors import InvalidInput
from surefoot.web import bodies, content
from surefoot.web.access import Access
from surefoot.web.api.models import Submission
from surefoot.web.dashboard.display import indented
from surefoot.web.problems import Problem
from tests.fuzz.fuzzer import Target

_VALUES = [
    r'{"a": [1, -2.50, 3e5, true, null], "b": {"c": "d\"e\\", "[": "}\u00e9\ud83d\ude00"}}',
    r'[[], {}, "", "\\\"]", [{"path": "tenants/acme/a.txt", "size": 1, "name": "é"}], 123456789012345678901234567890]',
    '{"$notes":{"a":1},"$value":{"$sealed": "x"}}',
    '[{"]":' * 49 + r'["\\", "[[", 0]' + "}]" * 49,
    "[" * 99 + '[],{"a": "]"}' + "]" * 99,
]
_BODIES = [
    '{"kind": "echo", "payload": {"label": ["x", 1.10]}, "delay": 2.5, "lock": "l"}',
    '{"kind": "echo", "run_at": "2030-01-31T09:00:00Z", "timeout": 5, "retry": {"attempts": 2}, "meta": {"a": "b"}}',
]
_NOTED = codec_for(tuple[datetime, list[int | float | Decimal | str], set[int] | list[int], date | str], "value")
_NOTED_VALUE = datetime(2030, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")), [Decimal(1)], {2}, "2030-01-31"
_WORDS = r'[ ] { } [] {} [[0]] , : "" \" \\ \u0000 \ud800 \u0074 NaN -Infinity 1E400 null "$sealed" "tenants/other/a"'


def _read(text):
    """Numbers stay as they were written, and an object is a list of names and values, so that repeats stay."""
    return json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=lambda pairs: [*chain(*pairs)])


def _depth(value):
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list) else 0


def scan(name, data):
    text = data.decode(errors="replace")
    if name == "body":
        bodies.parse_as(Submission, text, "payload")
    elif name == "noted":
        _NOTED.decode(text)
    elif name == "argument":
        codec_for(object, "value").decode(read_value(data.decode(errors="surrogateescape"), "value"))
    else:
        stored = content.checked(text, Access(tenant="acme"), "payload")
        value = _read(stored)
        assert _depth(value) <= bounds.DEEPEST
        assert _read(to_json(Verbatim.of(stored))) == value
        assert len(stored) > 20_000 or _read(indented(stored)) == value


TARGET = Target(
    scan,
    (Problem, InvalidInput),
    [
        *((name, text.encode()) for text in _VALUES for name in ("content", "argument")),
        *(("body", text.encode()) for text in _BODIES),
        *[("noted", _NOTED.encode(_NOTED_VALUE).encode())] * 3,
    ],
    _WORDS.encode().split(),
)
