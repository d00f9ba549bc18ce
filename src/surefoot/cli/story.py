"""All that the database knows about one job."""

from dataclasses import dataclass

from surefoot.app import App
from surefoot.cli.terminal import Verbatim
from surefoot.db import jobs
from surefoot.db.session import Session, blocking
from surefoot.records import Event, JobInfo
from surefoot.states import State

_CHILDREN_SHOWN = 10


@dataclass(frozen=True)
class Story:
    job: JobInfo
    changes: list[Event]  # of state, without the reports of progress
    steps: list[jobs.Step]
    children: list[JobInfo]  # a few: those that most need a look
    around: jobs.Surroundings
    kinds: list[str]  # all that are published

    @property
    def open_steps(self) -> list[jobs.Step]:
        return [step for step in self.steps if step.state == "open"]

    def count_children(self, *states: State) -> int:
        return sum(step.children.get(state, 0) for step in self.steps if step.children for state in states)


def read_story(app: App, given_id: str) -> Story:
    handle = app.get(given_id)
    session, job_id = app.client.database.blocking, str(handle.id)
    [job] = blocking(jobs.get(session, [job_id], Verbatim.of)) or [handle.info()]  # which says that there is none
    events, _ = blocking(jobs.events(session, job_id, 0))
    steps = blocking(jobs.steps(session, job_id))
    return Story(
        job,
        [event for event in events if event.progress is None],
        steps,
        _some_children(session, job_id, {state for step in steps for state in step.children or ()}),
        blocking(jobs.surroundings(session, job_id)),
        list(blocking(jobs.task_queues(session))),
    )


def _some_children(session: Session, job_id: str, present: set[str]) -> list[JobInfo]:
    ids: list[str] = []
    for state in "uncertain", "failed", "cancelled", "running", "waiting", "queued", "succeeded":
        if state in present and (room := _CHILDREN_SHOWN - len(ids)):
            ids += blocking(jobs.find(session, {"parent_id": job_id, "states": [state]}, None, room))
    return blocking(jobs.get(session, list(dict.fromkeys(ids)), Verbatim.of))
