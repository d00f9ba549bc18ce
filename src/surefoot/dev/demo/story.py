"""The demo from start to end."""

import signal
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from surefoot import Handle
from surefoot._admin.words import counted
from surefoot._common.processes import interrupt_once
from surefoot.dev.demo.audit import audit, gather_evidence
from surefoot.dev.demo.screen import Screen
from surefoot.dev.demo.sources import find_sources
from surefoot.dev.demo.stage import LEASE, Stage
from surefoot.dev.demo.tasks import TASKS, app

_LONGEST_STALL = 60


def run_demo(directory: Path | None) -> int:
    """Returns the exit code: 1 if a guarantee was broken."""
    interrupt_once()
    sources = find_sources(directory)
    files = list(sources.digests)
    doomed = files[len(files) // 2]
    screen = Screen(sources, doomed)
    screen.introduce()

    with Stage.set_up() as stage:
        screen.note(f"Started a temporary PostgreSQL {stage.conn.info.server_version // 10000}.")
        victims = _enqueue(files, doomed)
        screen.note(f"Enqueued {counted(len(files) * len(TASKS), 'job')} in one transaction.")
        with screen.progress:
            _work_through_a_crash(stage, screen, list(victims.values()))
        histories = {kind: list(victim.events()) for kind, victim in victims.items()}
        evidence = gather_evidence(stage)

    checks = audit(evidence, sources.digests, doomed)
    screen.explain(histories, evidence, checks)
    screen.conclude(evidence, checks)
    return 0 if all(check.passed for check in checks.values()) else 1


def _enqueue(files: list[str], doomed: str) -> dict[str, Handle[Any]]:
    """Returns the doomed file's jobs by kind. They go first, so as to be in place when the rest is half done."""
    first = [task.using(priority=1).job(doomed, True) for task in TASKS]
    rest = [task.job(file, False) for file in files if file != doomed for task in TASKS]
    return {task.kind: handle for task, handle in zip(TASKS, app.enqueue_many(first + rest), strict=False)}


def _work_through_a_crash(stage: Stage, screen: Screen, victims: list[Handle[Any]]) -> None:
    jobs = _states(stage).total()
    half = (jobs - len(victims)) // 2
    stage.start_worker()
    screen.note("Started a worker.")
    _follow(stage, screen, until=lambda ended: ended >= half and all(victim.info().progress for victim in victims))

    stage.stop_worker(signal.SIGKILL)
    states = _states(stage)
    screen.note(
        f"Killed it with SIGKILL: {counted(states['succeeded'], 'job')} done, {states['running']} in its hands.",
        style="bold red",
    )

    stage.start_worker()
    screen.note(f"Started another. It takes those over once their {LEASE} s lease runs out.")
    _follow(stage, screen, until=lambda ended: ended == jobs)
    stage.stop_worker(signal.SIGTERM)
    screen.note("Every job has ended.")


def _follow(stage: Stage, screen: Screen, until: Callable[[int], bool]) -> None:
    """Keep the progress bars moving until the condition holds for the number of ended jobs."""
    seen, deadline = None, 0.0
    while True:
        query = "select kind, count(*) from surefoot.jobs where finished_at is not null group by kind"
        ended: dict[str, int] = dict(stage.conn.execute(query).fetchall())
        screen.advance(ended)
        if until(sum(ended.values())):
            return
        if ended != seen:
            seen, deadline = ended, time.monotonic() + _LONGEST_STALL
        if not stage.worker_is_running:
            raise stage.failure("the worker stopped by itself")
        if time.monotonic() > deadline:
            raise stage.failure(f"no job has ended for {_LONGEST_STALL} s")
        time.sleep(0.1)


def _states(stage: Stage) -> Counter[str]:
    return Counter(dict(stage.conn.execute("select state, count(*) from surefoot.jobs group by state").fetchall()))
