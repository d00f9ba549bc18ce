"""Which worker serves which queues, and how many jobs of each at a time.

`python -m examples.translations.queues WORKER [OPTIONS]` runs one, with any further options of `surefoot worker`.
"""

import os
import sys

TRANSFER_CONCURRENCY = "TRANSLATIONS_TRANSFER_CONCURRENCY"
_TRANSFERS = "imports", "exports"

WORKERS = {
    "content": {
        **dict.fromkeys(_TRANSFERS, 2),
        "knowledge": 1,
        "branches": 4,
        "releases": 4,
        "notifications": 1,
        "images": 2,
        "housekeeping": 2,
    },
    "assistance": {"assistance": 8},
}


def options(worker: str) -> list[str]:
    """The caps add up to the worker's concurrency, so no queue can take another's slots."""
    caps = WORKERS[worker]
    if worker == "content" and (wanted := os.environ.get(TRANSFER_CONCURRENCY, "").strip()):
        if not wanted.isdecimal() or not int(wanted):
            sys.exit(f"error: {TRANSFER_CONCURRENCY} must be a whole number from 1 up, such as 2")
        caps = caps | dict.fromkeys(_TRANSFERS, int(wanted))
    return [f"--concurrency={sum(caps.values())}", *(f"--queue={queue}={cap}" for queue, cap in caps.items())]


def command(worker: str, *more: str) -> list[str]:
    return [sys.executable, "-m", "surefoot", "worker", f"{__package__}.worker:app", *options(worker), *more]


if __name__ == "__main__":
    if not sys.argv[1:] or sys.argv[1] not in WORKERS:
        sys.exit(f"error: name a worker: {' or '.join(WORKERS)}")
    os.execv(sys.executable, command(*sys.argv[1:]))
