"""The tasks: `surefoot worker research.tasks:app`."""

import os
from typing import Any
from uuid import UUID

import psycopg
from psycopg.rows import namedtuple_row

import surefoot
from research import paid, parsing, pipeline

WAVE = 8  # summaries that are asked for together, and so the most that a failing model can waste
STAGES = {"plan": "planning", "summarise": "summarising", "write": "writing"}

app = surefoot.App()


def gather_name(kind: str, earlier_children: int) -> str:
    return f"{STAGES[kind]} {earlier_children}"


def decision_name(children: int) -> str:
    """Each wave has a signal of its own, so that a repeated answer never passes for the answer to a later question."""
    return f"try again {children}"


@app.task("research", encrypted=True)
def research(ctx: surefoot.Context, study_id: UUID) -> None:
    """Runs from the top after each stage, and holds no worker in between."""
    _question_if_permitted(study_id)
    parts = ctx.step("parts", _parts_to_read, study_id)
    try:
        [topics] = ctx.gather(gather_name("plan", 0), [plan.job(study_id)])
        notes, children = _read(ctx, study_id, parts, topics)
        [report] = ctx.gather(gather_name("write", children), [write.job(study_id, list(notes.values()))])
    except surefoot.JobFailed as error:
        raise surefoot.Fail(error.code or error.state, str(error)) from error
    report.unread = _unread(study_id, list(notes))
    sealed = surefoot.seal(report.model_dump_json())
    _sql("insert into report values (%s, %s) on conflict do nothing", study_id, sealed)


def _read(
    ctx: surefoot.Context, study_id: UUID, parts: list[UUID], topics: list[str]
) -> tuple[dict[UUID, pipeline.Note], int]:
    """The notes in the order of their parts, and how many children the study has by then."""
    results, left, children = {}, parts, 1
    while left:
        wave, left = left[:WAVE], left[WAVE:]
        jobs = [summarise.job(study_id, part_id, topics) for part_id in wave]
        results.update(
            zip(wave, ctx.gather(gather_name("summarise", children), jobs, return_exceptions=True), strict=True)
        )
        children += len(wave)
        failed = [part_id for part_id in wave if isinstance(results[part_id], surefoot.JobFailed)]
        if failed and ctx.wait_for(decision_name(children), bool):
            left = failed + left
    notes = {part_id: note for part_id, note in results.items() if isinstance(note, pipeline.Note)}
    if not notes:
        raise surefoot.Fail("nothing_to_read")
    return notes, children


@app.task("plan", **paid.TASK)
def plan(ctx: surefoot.Context, study_id: UUID) -> list[str]:
    """A small model often runs on until it is cut off. Topics are only hints, so the first few will do."""
    return pipeline.plan(paid.asking(ctx, whole=False), _question_if_permitted(study_id))


@app.task("summarise", **paid.TASK)
def summarise(ctx: surefoot.Context, study_id: UUID, part_id: UUID, topics: list[str]) -> pipeline.Note:
    question = _question_if_permitted(study_id)
    [part] = _sql(
        """select document_id, sealed_name, sealed_text
           from part join document on document.id = document_id where part.id = %s""",
        part_id,
    )
    text = pipeline.summarise(paid.asking(ctx), question, topics, surefoot.unseal(part.sealed_text))
    return pipeline.Note(part.document_id, surefoot.unseal(part.sealed_name), text)


@app.task("write", **paid.TASK)
def write(ctx: surefoot.Context, study_id: UUID, notes: list[pipeline.Note]) -> pipeline.Report:
    try:
        return pipeline.write(paid.asking(ctx, stream="answer"), _question_if_permitted(study_id), notes)
    except pipeline.Uncited as error:  # a retry would replay the same answer
        raise surefoot.Fail("uncited_report", str(error)) from error


@app.task("parse", queue="uploads", guarantee="transactional", encrypted=True, retry=surefoot.Retry(attempts=3))
def parse(ctx: surefoot.Context, document_id: UUID) -> None:
    for (upload,) in ctx.conn.execute("select sealed_upload from document where id = %s", [document_id]):
        try:
            parts = parsing.parts_of(surefoot.unseal(upload))
        except surefoot.SandboxError as error:  # the same file would do the same again
            raise surefoot.Fail(error.code, str(error)) from error
        ctx.conn.cursor().executemany(
            "insert into part (document_id, position, sealed_text) values (%s, %s, %s)",
            [(document_id, position, surefoot.seal(text)) for position, text in enumerate(parts)],
        )
        ctx.conn.execute("update document set sealed_upload = null where id = %s", [document_id])


def _question_if_permitted(study_id: UUID) -> str:
    """Never in a step: access is checked anew in every run."""
    for study in _sql("select sealed_question from permitted_study where id = %s", study_id):
        return surefoot.unseal(study.sealed_question)
    raise surefoot.Fail("access_revoked")


def _parts_to_read(study_id: UUID) -> list[UUID]:
    """Those of the documents that were there when the question was asked, once all have been parsed or have failed."""
    documents = _sql(
        """select (select finished_at is null from surefoot.jobs where id = d.job_id) as being_parsed,
                  array(select id from part where document_id = d.id order by position) as parts
           from study s join document d on d.project_id = s.project_id and d.created_at <= s.created_at
           where s.id = %s order by d.created_at""",
        study_id,
    )
    if any(document.being_parsed for document in documents):
        raise surefoot.Snooze(1)
    parts = [part_id for document in documents for part_id in document.parts]
    if not 0 < len(parts) <= parsing.MAX_PARTS:
        raise surefoot.Fail("too_much_to_read" if parts else "nothing_to_read")
    return parts


def _unread(study_id: UUID, parts_read: list[UUID]) -> list[str]:
    """The names of the documents that could not be parsed, or of which a part was skipped."""
    documents = _sql(
        """select sealed_name
           from study s join document d on d.project_id = s.project_id and d.created_at <= s.created_at
           where s.id = %s and (select bool_and(id = any(%s)) from part where document_id = d.id) is not true""",
        study_id,
        parts_read,
    )
    return sorted(surefoot.unseal(document.sealed_name) for document in documents)


def _sql(query: str, *parameters: object) -> list[Any]:
    with psycopg.connect(os.environ["SUREFOOT_DATABASE_URL"], autocommit=True, row_factory=namedtuple_row) as conn:
        cursor = conn.execute(query, parameters)
        return cursor.fetchall() if cursor.description else []
