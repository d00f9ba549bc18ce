"""What the database and the outbox hold at the end, and whether each guarantee was kept."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from surefoot.dev.demo.sources import digest
from surefoot.dev.demo.stage import Stage


class Job(NamedTuple):
    file: str
    state: str
    attempts: int
    result: Any


class Row(NamedTuple):
    file: str
    sha256: str | None
    attempt: int


class Check(NamedTuple):
    passed: bool
    claim: str


@dataclass
class Evidence:
    jobs: dict[str, list[Job]]  # by kind
    rows: list[Row]
    sent: Counter[str]  # the messages about each file


def gather_evidence(stage: Stage) -> Evidence:
    jobs: dict[str, list[Job]] = {"parse": [], "hash": [], "notify": []}
    for kind, *job in stage.conn.execute("select kind, payload ->> 'file', state, attempts, result from surefoot.jobs"):
        jobs[kind].append(Job(*job))
    rows = [Row(*row) for row in stage.conn.execute("select file, sha256, attempt from hashes")]
    return Evidence(jobs, rows, Counter(stage.outbox.read_text().split()))


def audit(evidence: Evidence, digests: Mapping[str, str], doomed: str) -> dict[str, Check]:
    """`digests` has every file's hash from before the work, and `doomed` is the file whose jobs were cut off."""
    files = Counter(digests.keys())
    jobs, rows, sent = evidence.jobs, evidence.rows, evidence.sent

    def ended(kind: str, state: str) -> Counter[str]:
        return Counter(job.file for job in jobs[kind] if job.state == state)

    def ran_again(kind: str) -> bool:
        return any(job.file == doomed and job.attempts > 1 for job in jobs[kind])

    def is_right(row: Row) -> bool:
        return row.sha256 == digests[row.file] or digest(row.file) != digests[row.file]  # or edited meanwhile

    notified, uncertain = ended("notify", "succeeded"), ended("notify", "uncertain")
    return {
        "parse": Check(
            ended("parse", "succeeded") == files and ran_again("parse"),
            "every job succeeded, those that were cut off too",
        ),
        "hash": Check(
            ended("hash", "succeeded") == Counter(row.file for row in rows) == files
            and ran_again("hash")
            and all(map(is_right, rows)),
            "every file has exactly one row, with the right SHA-256",
        ),
        "notify": Check(
            notified + uncertain == files and doomed in uncertain and notified <= sent <= files,
            "no message went out twice; any that may be missing is uncertain",
        ),
    }
