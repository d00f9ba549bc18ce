"""Rates, durations, sizes, times and addresses, as they are typed."""

import json
from datetime import UTC, datetime

from surefoot import InvalidInput, Limit, Retry
from surefoot._cli.inputs import read_address, read_instant
from surefoot._client.cron import next_tick
from surefoot._common import validation
from tests.fuzz.fuzzer import Target

_NOW = datetime(2030, 3, 30, 12, tzinfo=UTC)


def _duration(text):
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = text
    Retry(delay=value, max_delay=value)
    return validation.seconds("timeout", value, positive=True)


_READERS = {
    "rate": (lambda text: Limit("limit", rate=text).describe(), "100/min", "5 / 2.5s", "1 per day"),
    "duration": (_duration, "30", "0.25", "1e9"),
    "size": (lambda text: validation.size("memory", text, least="1MiB"), "512MiB", "1.5 GB", "2Gi"),
    "time": (lambda text: read_instant("--at", text), "2030-01-31T09:00Z", "2030-W05-4 10:00:00.5+01:30"),
    "cron": (lambda text: next_tick(text, "Europe/Berlin", _NOW), "*/5 2-4 1,L jan-mar mon#2", "0 2 * * 5L", "@daily"),
    "zone": (lambda text: next_tick("@daily", text, _NOW), "Europe/Berlin", "Etc/GMT+5"),
    "address": (lambda text: read_address("--health", text), "127.0.0.1:8000", "[::1]:80", "a.example:1"),
}


def read(name, data):
    result = _READERS[name][0](data.decode(errors="surrogateescape"))
    json.dumps(result, allow_nan=False, default=str)  # no NaN or infinity gets through


TARGET = Target(
    read,
    (InvalidInput,),
    [(name, text.encode()) for name, (_, *texts) in _READERS.items() for text in texts],
    b"/ . .. - + : * , # per s ms hours e L W T Z 00 24 31 60 0001 9999 999999999 Infinity true".split(),
)
