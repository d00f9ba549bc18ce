"""A study as its user sees it, worked out from its job and that job's children, and what the user can do about it."""

from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import surefoot
from research import tasks
from research.database import find, find_all
from research.pipeline import Report


class Piece(NamedTuple):
    id: str  # pass it as `after` to read on from here
    text: str
    restart: bool  # the text before it is void


@dataclass
class View:
    """Its status has only the code of an error, whose text is for operators. It has progress until the study stops."""

    status: dict[str, Any]
    job: Any = None
    children: list[Any] = field(default_factory=list)

    async def answer(self, after: str) -> AsyncIterator[Piece]:
        """Nothing unless the report is being written. A retry may have replaced the child that wrote `after`."""
        if not self.children or (writer := self.children[-1]).kind != "write":
            return
        earlier_writer, _, position = after.partition(":")
        resumes = earlier_writer == str(writer.id) and position
        restart = bool(after) and not resumes
        with suppress(surefoot.JobNotFound):
            async for chunk in tasks.app.get(writer.id).astream("answer", int(position) if resumes else None):
                yield Piece(f"{writer.id}:{chunk.position}", chunk.value, restart or chunk.restart)
                restart = False

    async def retry(self) -> bool:
        """False if there is nothing to try again, as when another request has just done so."""
        if self.status["state"] not in ("failed", "uncertain"):
            return False
        with suppress(surefoot.WrongState):
            if self.job.finished_at:
                await tasks.app.get(self.job.id).aretry(force=True, from_step=self._failed_stage())
            elif _awaited_signals(self.job):
                await self._decide(try_again=True)
            else:
                for child in self._uncertain():
                    await child.aretry(force=True)
            return True
        return False

    async def skip(self) -> bool:
        if not self.status.get("can_skip"):
            return False
        await self._decide(try_again=False)
        for child in self._uncertain():
            with suppress(surefoot.WrongState):
                await child.aresolve("failed")
        return True

    def _uncertain(self) -> list[surefoot.Handle[Any]]:
        return [tasks.app.get(child.id) for child in self.children if child.state == "uncertain"]

    def _failed_stage(self) -> str | None:
        """Running again from there makes a new child, and so a new call in place of a stored answer that was bad."""
        if self.children and (last := self.children[-1]).kind != "summarise" and last.state != "succeeded":
            return tasks.gather_name(last.kind, len(self.children) - 1)
        return None

    async def _decide(self, *, try_again: bool) -> None:
        await tasks.app.get(self.job.id).asignal(tasks.decision_name(len(self.children)), try_again)


async def look(study: Any) -> View:
    try:
        handle = tasks.app.get(study.job_id)
        ids = [child.id for child in await handle.achildren()]
        query = "select id, kind, state, error_code, finished_at from surefoot.jobs where id = any(%s)"
        children = sorted(await find_all(query, ids), key=lambda child: ids.index(child.id))
        job = await handle.ainfo()
    except surefoot.JobNotFound:
        job = None
    # After the job, so that one that has succeeded is never without its report.
    if stored := await find("select sealed_report from report where study_id = %s", study.id):
        return View({"state": "succeeded", "report": Report.model_validate_json(await surefoot.aunseal(stored[0]))})
    if job is None:
        return View({"state": "deleted"})
    if not (status := _stopped(job, children)):
        status = {"state": "running" if job.attempts else "queued", "progress": await _progress(study, children)}
    return View(status, job, children)


def _awaited_signals(job: surefoot.JobInfo) -> list[str]:
    return job.waiting_for["signals"] if job.waiting_for else []


def _stopped(job: surefoot.JobInfo, children: list[Any]) -> dict[str, Any] | None:
    """The status of a study that goes no further by itself. Its job may be `waiting`: for a child, or for the user."""
    if job.finished_at:
        return {"state": job.state, "code": job.error_code}
    if not all(child.finished_at for child in children):
        return None
    culprits = [child for child in children if child.state == "uncertain"]
    if not culprits and tasks.decision_name(len(children)) in _awaited_signals(job):
        culprits = [child for child in children if child.state != "succeeded"]
    if not culprits:
        return None
    culprit = culprits[-1]
    status = {
        "state": "uncertain" if culprit.state == "uncertain" else "failed",
        "code": culprit.error_code or culprit.state,
    }
    return status | ({"can_skip": True} if culprit.kind == "summarise" else {})


async def _progress(study: Any, children: list[Any]) -> dict[str, Any]:
    (parts,) = await find(
        """select count(*) as parts from part join document on document.id = document_id
           where project_id = %s and created_at <= %s""",
        study.project_id,
        study.created_at,
    )
    stage = tasks.STAGES[children[-1].kind if children else "plan"]
    done = parts + 1 if stage == "writing" else sum(child.state == "succeeded" for child in children)
    return {"done": done, "total": parts + 2, "message": stage}
