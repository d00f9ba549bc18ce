"""What a worker's health endpoints, `surefoot doctor` and the dashboard's warnings ask of surefoot's schema."""

from typing import NamedTuple

from surefoot._db import jobs
from surefoot._db.session import Session


class Overview(NamedTuple):
    workers: int
    declared_queues: list[str]
    queues: list[jobs.Backlog]


class Route(NamedTuple):
    kind: str
    queue: str
    published: bool
    encrypted: bool
    has_due: bool
    served: bool
    keyless: bool  # none of the workers that serve it can open its content


class Shortages(NamedTuple):
    has_workers: bool
    unserved: dict[str, list[str]]  # by queue, the kinds that have jobs due and no worker


async def is_writable(session: Session) -> bool:
    """A standby's transactions are read-only too."""
    [(read_only,)] = await session.fetch("select current_setting('transaction_read_only')::boolean")
    return not read_only


async def overview(session: Session) -> Overview:
    [(workers, declared_queues)] = await session.fetch("select * from surefoot.fleet()")
    return Overview(workers, declared_queues, await jobs.backlog(session))


async def shortages(session: Session) -> Shortages:
    [(has_workers, unserved)] = await session.fetch("select * from surefoot.shortages()")
    return Shortages(has_workers, dict(sorted(unserved.items())))


async def routes(session: Session) -> list[Route]:
    return list(map(Route._make, await session.fetch("select * from surefoot.routes()")))
