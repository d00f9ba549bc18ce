"""The last lines that the runs of a job have logged."""

import json
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from surefoot._db.jobs import Opener
from surefoot._db.session import Session

LONGEST_LINE = 4000  # in characters
MOST_LINES = 200  # of a run
_MOST_RUNS = 5  # of a job


class Line(NamedTuple):
    job_id: str
    attempt: int
    number: int
    line: str


class RunLog(NamedTuple):
    attempt: int
    omitted: int  # how many lines came before these
    lines: list[str]


async def save(session: Session, lines: list[Line]) -> None:
    text = json.dumps([line._asdict() for line in lines])
    await session.fetch(f"select 1 from surefoot.save_log_lines($1::json, {MOST_LINES}, {_MOST_RUNS})", text)


async def read(session: Session, job_id: str, opener: Opener) -> list[RunLog]:
    """Without the lines that `opener` cannot open."""
    rows = await session.fetch("select * from surefoot.log_lines($1::uuid)", job_id)
    runs = []
    for attempt, group in groupby(rows, itemgetter(0)):
        _, numbers, stored = zip(*group, strict=True)
        if lines := [line for text in stored if (line := await opener(text)) is not None]:
            runs.append(RunLog(attempt, numbers[-1] - len(lines), lines))
    return runs
