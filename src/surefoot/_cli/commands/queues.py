"""The commands about the whole system: `stats`, `pause` and `resume`."""

import shlex
from typing import Annotated

import typer

from surefoot._admin.verbatim import columns, to_json
from surefoot._admin.words import duration, instant, some_of
from surefoot._app.app import App
from surefoot._cli.inputs import AsJson
from surefoot._cli.terminal import Table, clipped, paint, plain, say, warn
from surefoot._common import validation
from surefoot._db import jobs, monitor
from surefoot._db.session import blocking
from surefoot._states import State

Queue = Annotated[str, typer.Argument(metavar="QUEUE", help="The queue's name.")]


def stats(as_json: AsJson = False) -> None:
    """Count each queue's jobs, and list the workers.

    It also shows the age of each queue's oldest due job that waits for no lock, and which due jobs no worker serves.
    """
    session = App().client.database.blocking
    queues = [queue for queue in blocking(jobs.backlog(session)) if queue.paused or any(_counts(queue).values())]
    workers = blocking(jobs.workers(session))
    has_workers, unserved = blocking(monitor.shortages(session))
    if as_json:
        listed = [
            {"queue": q.queue, "paused": q.paused, "counts": _counts(q), "oldest_due": q.oldest_due}
            | {"unserved": unserved.get(q.queue, [])}
            for q in queues
        ]
        say(to_json({"queues": listed, "workers": list(map(columns, workers))}))
        return
    queue_table = Table("queue", *State, "oldest due", "", numeric=range(1, len(State) + 2))
    worker_table = Table("worker", "host", "pid", "started", "last seen", "queues")
    say(*(queue_table.lines(map(_queue_row, queues)) if queues else ["There are no jobs."]), "")
    if workers:
        say(*worker_table.lines(map(_worker_row, workers)))
    if not has_workers:
        say("No worker is running.")
        return
    for queue, kinds in unserved.items():
        say(plain(f"The queue {queue!r} has jobs due that no worker serves: {some_of(kinds)}."))


def _counts(queue: jobs.Backlog) -> dict[State, int]:
    return {state: getattr(queue, state) for state in State}


def _queue_row(queue: jobs.Backlog) -> list[str]:
    return [
        clipped(queue.queue),
        *(paint(f"{count:,}", state) if count else "0" for state, count in _counts(queue).items()),
        "-" if queue.oldest_due is None else duration(queue.oldest_due),
        paint("paused", bold=True) if queue.paused else "",
    ]


def _worker_row(worker: jobs.WorkerInfo) -> list[str]:
    queues = "(all)" if worker.queues is None else plain(", ".join(worker.queues))
    seen = f"{duration(worker.silent_for)} ago" + ("" if worker.alive else paint(", silent", State.FAILED))
    return [worker.id, clipped(worker.host), str(worker.pid), instant(worker.started_at), seen, queues]


def pause(queue: Queue) -> None:
    """Start no more of a queue's jobs. Running ones finish."""
    if _set_paused(queue, True):
        say(plain(f"Paused queue {queue}. Undo this with `surefoot resume {shlex.quote(queue)}`."))
    else:
        say(plain(f"Queue {queue} was already paused."))


def resume(queue: Queue) -> None:
    """Start a paused queue's jobs again."""
    say(plain(f"Resumed queue {queue}." if _set_paused(queue, False) else f"Queue {queue} was not paused."))


def _set_paused(queue: str, paused: bool) -> bool:
    validation.name("the queue", queue)
    session = App().client.database.blocking
    known = set(blocking(jobs.task_queues(session)).values())
    if queue not in known and (hint := validation.suggestion(queue, known)):
        warn(f"no published task has the queue {queue!r}{hint}")
    return blocking(jobs.set_paused(session, queue, paused))
