"""What the dashboard sums up."""

from datetime import datetime
from typing import NamedTuple

from surefoot._db.session import Session


class Period(NamedTuple):
    start: datetime
    succeeded: int
    unsuccessful: int


class Trouble(NamedTuple):
    state: str
    kind: str
    code: str
    jobs: int
    first_at: datetime
    last_at: datetime
    newest: list[str]  # a few of its jobs
    can_retry: bool  # some of them
    can_delete: bool


class LimitInfo(NamedTuple):
    name: str
    kinds: list[str]
    concurrency: int | None
    rate: int | None
    period: float | None
    per_tenant: bool
    running: int


class TaskFigures(NamedTuple):
    kind: str
    succeeded: int
    unsuccessful: int
    waited: list[float] | None  # the median and the 95th percentile, in seconds
    took: list[float] | None

    @property
    def ended(self) -> int:
        return self.succeeded + self.unsuccessful


async def throughput(session: Session, seconds: int, count: int) -> list[Period]:
    sql = "select * from surefoot.throughput($1::integer, $2::integer)"
    return [Period(*row) for row in await session.fetch(sql, seconds, count)]


async def ended_within(session: Session, seconds: int) -> int:
    [(count,)] = await session.fetch("select surefoot.ended_within($1::integer)", seconds)
    return int(count)


async def task_figures(session: Session, seconds: int, sample: int) -> list[TaskFigures]:
    sql = "select * from surefoot.task_figures($1::integer, $2::integer)"
    return [TaskFigures(*row) for row in await session.fetch(sql, seconds, sample)]


async def troubles(session: Session) -> list[Trouble]:
    return [Trouble(*row) for row in await session.fetch("select * from surefoot.troubles()")]


async def limits(session: Session) -> list[LimitInfo]:
    return [LimitInfo(*row) for row in await session.fetch("select * from surefoot.list_limits()")]


async def now(session: Session) -> datetime:
    [(moment,)] = await session.fetch("select clock_timestamp()")
    return moment  # type: ignore[no-any-return]
