"""A batch passes through a worker as one job, its *head*, with one seat and one slot. Its jobs are its *members*."""

from collections.abc import Collection, Iterator
from typing import Any

from surefoot._db.runs import Claimed, Extras
from surefoot._worker.claiming.claims import Claim
from surefoot._worker.claiming.lanes import Lane
from surefoot._worker.protocol import BATCH, SUCCEEDED
from surefoot.sealing import SEALED_PREFIX

# A batch that ends so has broken. No member is to blame yet, so each gets the like ending that spends no attempt.
_BLAMELESS = {"error": "interrupted", "failed": "interrupted", "killer": "bystander"}


def fold(lanes: list[Lane], rows: list[Claimed]) -> list[Claimed]:
    """Put a head in place of each batch's rows, which a claim gives one after another."""
    folded: list[Claimed] = []
    batches: dict[int, list[list[Claimed]]] = {}
    for row in rows:
        if (size := lanes[row.pick].route.batch_size) is None:
            folded.append(row)
            continue
        of_pick = batches.setdefault(row.pick, [[]])
        if sum([len(each.ids) for each in of_pick[-1]]) == size:
            of_pick.append([])
        of_pick[-1].append(row)
    return folded + [_head(batch) for of_pick in batches.values() for batch in of_pick]


def _head(rows: list[Claimed]) -> Claimed:
    """It goes by a member's id: a sealed one's if there is any, since SQL tells by it what the run must seal."""
    sealed = ((row, job[0]) for row in rows if SEALED_PREFIX in row.payloads for job in row.jobs() if _is_sealed(job))
    row, head_id = next(sealed, (rows[0], rows[0].ids[0]))
    return row._replace(
        restored=any(each.restored for each in rows),
        locked=any(each.locked for each in rows),
        ids=[head_id],
        payloads="",
        waits=[max(max(each.waits) for each in rows)],
        tenants=row.tenants[:1],
        extras={head_id: Extras(members=[*map(tuple, rows)])},
    )


def _is_sealed(job: tuple[str, str, float, str | None]) -> bool:
    return job[1].startswith(SEALED_PREFIX)


def unfold(head: Claim, ending: str, detail: Any) -> Iterator[tuple[Claim, str, Any]]:
    """How each member has ended. If the batch has broken, their `batch_limit` says how many may run together next."""
    own: dict[str, tuple[str, Any]] = {}
    if ending == BATCH:
        own, (ending, detail) = detail
    may_repeat = head.route.task["guarantee"] != "at_most_once"
    sharing = len(head.members) - len(own)
    limit = None
    if ending in _BLAMELESS and sharing > 1 and may_repeat:
        ending, limit = _BLAMELESS[ending], 1 << (sharing - 1).bit_length() - 1  # powers of two make few routes
    for member in head.members:
        if member.id in own:
            yield member, *own[member.id]
        elif ending != SUCCEEDED:
            member.batch_limit = limit
            yield member, ending, detail
        elif member.stop and may_repeat:
            yield member, "interrupted", {"code": "interrupted"}
        else:
            yield member, ending, detail[member.id]


def note_cancels(head: Claim, ids: Collection[str]) -> bool:
    """Whether the batch should stop: if no member is left to go on for, or its transaction can no longer commit."""
    cancelled = [member for member in head.members if member.id in ids]
    for member in cancelled:
        member.stop = "cancel"
    return len(cancelled) >= (1 if head.route.task["guarantee"] == "transactional" else len(head.members))
