"""Enqueueing the jobs of unrelated requests in one commit."""

from surefoot._db.jobs import Batches
from surefoot._db.session import Session


async def enqueue_together(session: Session, batches: Batches) -> list[tuple[str, str]]:
    """Each job's id and state, or nothing if some job would have to wait, or would fail the others."""
    return await session.fetch(
        "select * from surefoot.enqueue_together($1::text::json, $2::text, $3::boolean)", *batches
    )
