"""Which buttons to offer for jobs: only those that would do something."""

from collections.abc import Sequence
from uuid import UUID

from surefoot._client.control import ACTIONS
from surefoot._common.records import JobInfo
from surefoot._db import actions
from surefoot._db.actions import Verb
from surefoot._db.overview import Trouble
from surefoot._db.search import Summary
from surefoot._db.session import Session
from surefoot._states import State


def _verbs_in(state: str) -> list[Verb]:
    if state == State.UNCERTAIN:
        return ["succeeded", "failed", "force", "delete"]
    usual: list[Verb] = ["retry", "cancel", "delete"]
    return [verb for verb in usual if state in ACTIONS[verb].states]


async def for_jobs(session: Session, jobs: Sequence[Summary | JobInfo]) -> dict[UUID, list[Verb]]:
    futile = await actions.futile(session, [str(job.id) for job in jobs])
    return {
        job.id: [
            verb for verb in _verbs_in(job.state) if ACTIONS[verb].applies_to(job) and (job.id, verb) not in futile
        ]
        for job in jobs
    }


def for_group(trouble: Trouble) -> list[Verb]:
    can = {"retry": trouble.can_retry, "delete": trouble.can_delete}
    return [verb for verb in _verbs_in(trouble.state) if can.get(ACTIONS[verb].verb, True)]
