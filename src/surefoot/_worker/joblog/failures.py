"""Failures that no runner saw an exception for: timeouts, crashes and lost workers."""

import logging

# Outside the tree of loggers, so that no level or set-up keeps these from an error tracker, and no handler gets them.
unseen = logging.Logger("surefoot.failures")
unseen.addHandler(logging.NullHandler())


def announce(job_id: str, kind: str, attempt: int, code: str | None) -> None:
    fields = {"job_id": job_id, "kind": kind, "attempt": attempt, "code": code}
    unseen.error("a job of the kind %(kind)s failed with the code %(code)s", fields)
