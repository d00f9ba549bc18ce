"""Messages between the processes. All are trusted, since a child closes its channel before it reads any input."""

from collections.abc import Sequence
from typing import NamedTuple


class Plan(NamedTuple):
    """What a server is to import, and what it may read."""

    module: str
    file: str
    is_main: bool
    reads: Sequence[str]
    packages: Sequence[str]
    allow_missing: Sequence[str]
    temporary: str


class Request(NamedTuple):
    """One call."""

    function: str
    folder: str
    timeout: float
    memory: int
    max_result: int


class Exit(NamedTuple):
    """How a child ended: the limit that it exceeded, if any, its exit code, and the last that it printed."""

    exceeded: str | None
    exit_code: int
    output: str
