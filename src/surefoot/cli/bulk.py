"""One action on all the jobs that match a filter: count, ask, then work through those very jobs."""

import sys
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

import typer

from surefoot.cli.filters import Filter, matching
from surefoot.cli.terminal import counted, remark, say
from surefoot.db import jobs
from surefoot.db.session import Session, blocking
from surefoot.errors import InvalidInput, WrongState
from surefoot.states import State

_BATCH = 1000  # jobs in a transaction, so that no worker waits long for one of them


@dataclass(frozen=True)
class Action:
    verb: str
    past: str
    states: list[State]  # those that it applies to
    call: Callable[[Session, list[str]], Coroutine[Any, Any, list[str]]]
    warning: str = ""
    refusal: str = "they changed at that very moment"
    scope: Filter = field(default_factory=dict)


def apply(action: Action, session: Session, where: Filter, *, confirmed: bool) -> None:
    where = {"states": action.states, **action.scope, **where}
    for state in where["states"]:
        if state not in action.states:
            hint = "; add --force if their effect may repeat" if (action.verb, state) == ("retry", "uncertain") else ""
            raise InvalidInput(f"{action.verb} applies to {_either(action.states)} jobs, not to {state} ones{hint}")

    batches, total = [], 0
    for ids in matching(session, where, _BATCH):
        batches.append(",".join(ids))  # less than half the memory of a list
        total += len(ids)
    if not total:
        say(f"No {_either(where['states'])} jobs match.")
        return
    if not confirmed:
        _confirm(action, counted(total, f"{_either(where['states'])} job"))
    batches.reverse()  # the oldest first, so that retried jobs keep their order
    _work_through(action, session, where, batches, total)


def _either(states: list[str] | list[State]) -> str:
    *others, last = states
    return f"{', '.join(others)} or {last}" if others else last


def _confirm(action: Action, selection: str) -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise InvalidInput(f"this would {action.verb} {selection}, and there is no terminal to ask: add --yes")
    if action.warning:
        remark(action.warning)
    typer.confirm(f"{action.verb.capitalize()} {selection}?", abort=True, err=True)


def _work_through(action: Action, session: Session, where: Filter, batches: list[str], total: int) -> None:
    done = changed = refused = 0
    hidden = len(batches) == 1 or not sys.stderr.isatty()
    try:
        with typer.progressbar(batches, file=sys.stderr, hidden=hidden) as bar:
            for batch in bar:
                ids = batch.split(",")
                current = blocking(jobs.find(session, {**where, "ids": ids}, None, len(ids)))
                accepted = blocking(action.call(session, current))
                done += len(accepted)
                changed += len(ids) - len(current)
                refused += len(current) - len(accepted)
    finally:  # also after Ctrl-C or a lost connection
        report = f"{action.past} {'' if done == total else f'{done:,} of '}{counted(total, 'job')}."
        say(f"{report} {changed:,} no longer matched." if changed else report)
    if refused:
        raise WrongState(f"could not {action.verb} {counted(refused, 'job')}: {action.refusal}")
