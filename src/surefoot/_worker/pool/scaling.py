"""`--processes auto`: one shared runner while that keeps up, and more while jobs compute.

A job cannot move once it has started. So while there could be more runners, a kind that is new, or that last computed,
is put on *trial*: the jobs behind its first wait for the moment that it takes to see whether that one computes.
"""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from time import monotonic

from surefoot._worker import protocol
from surefoot._worker.claiming.lanes import Route
from surefoot._worker.pool import resources
from surefoot._worker.pool.spawner import Runner

_LOOK_EVERY = 0.01  # during a trial
_BUSY = 0.7  # of a core
_STARVED = 0.05  # on a crowded host, a runner that gets this much and is waiting for more is busy too
_PROOF = 0.15  # seconds of CPU time without a rest
_CHEAP = 0.001  # seconds of CPU time for a job, below which another runner would mostly add overhead
_CLOCK_TICK = 0.011  # CPU times are known no better
_LONGEST_TRIAL = 3.0  # with the start of the runners that it calls for
_FLOOD = 2  # jobs for each slot: so many are claimed only while they are quick, and a trial would hold them up
_CALM = 10.0  # for this long, and a runner is spare


@dataclass
class _Stretch:
    """A time for which a runner has been busy, by its counters at the start."""

    at: float
    cpu: float
    finished: int


@dataclass
class _Trial:
    kind: str
    until: float
    computes: bool = False


class Scaling:
    def __init__(self, most: int, review: Callable[[], None]) -> None:
        self.wanted = 1
        self._most = most
        self._review = review
        self._light: set[str] = set()  # the kinds that were last seen to be cheap, or to wait
        self._stretches: dict[Runner, _Stretch] = {}
        self._trials: dict[Runner, _Trial] = {}
        self._next_look: asyncio.TimerHandle | None = None
        self._no_growth_until = 0.0
        self._calm_since = monotonic()
        self._needed_in_calm = 1

    def note_jobs(self, runner: Runner, routes: Iterable[Route]) -> None:
        """Before a shared runner is sent these, which are seated already."""
        if len(runner.seated) > _FLOOD * runner.share:
            self._end_trial(runner)
        elif runner not in self._trials and self._may_grow() and any(map(self._is_in_doubt, routes)):
            self._begin_trial(runner)

    def make_do_with(self, runners: int) -> None:
        """Another could not start, as when the app binds a port."""
        self.wanted = max(1, min(self.wanted, runners))
        self._no_growth_until = monotonic() + 6 * _CALM

    def review(self, shared: list[Runner]) -> None:
        for runner in {*self._stretches, *self._trials} - {*shared}:
            self._stretches.pop(runner, None)
            self._end_trial(runner)
        for runner in shared:
            if runner.seated or runner in self._stretches:
                self._look_at(runner, shared)
        for runner, trial in list(self._trials.items()):
            if trial.computes and len(shared) >= self.wanted:
                runner.send(protocol.RECALL)  # to be claimed again, for all the runners
                self._end_trial(runner)
            elif monotonic() > trial.until:
                self._light.add(trial.kind)
                self._end_trial(runner)
        if monotonic() > self._calm_since + _CALM:
            self.wanted = min(self.wanted, self._needed_in_calm)
            self._calm_since, self._needed_in_calm = monotonic(), 1
        self._look_soon()

    def _look_at(self, runner: Runner, shared: list[Runner]) -> None:
        now, trial = _stretch_from_now(runner), self._trials.get(runner)
        start = self._stretches.setdefault(runner, now)
        if now.at - start.at < _LOOK_EVERY / 2 or (trial and trial.computes):
            return
        cpu, finished = now.cpu - start.cpu, now.finished - start.finished
        core = (cpu - _CLOCK_TICK) / (now.at - start.at)
        are_cheap = cpu < _CHEAP * finished
        is_busy = not are_cheap and (core >= _BUSY or ((trial or core >= _STARVED) and runner.wants_cpu()))
        if is_busy and cpu < max(_PROOF, _CHEAP * (finished + min(len(runner.seated), runner.limit))):
            return
        del self._stretches[runner]
        if runner.seated:
            self._stretches[runner] = now
        if is_busy:
            self._note_computing(runner, shared, has_flow=bool(finished or trial))
        elif trial:
            if cpu <= _CLOCK_TICK + _CHEAP * finished:
                self._light.add(trial.kind)
            self._end_trial(runner, go_on=True)

    def _note_computing(self, runner: Runner, shared: list[Runner], *, has_flow: bool) -> None:
        """Unless jobs come or wait, another runner would get none."""
        self._light -= {claim.route.task["kind"] for claim in runner.seated.values()}
        jobs = [len(each.seated) for each in shared]
        needed = min(self._most, sum(jobs if has_flow else map(bool, jobs)))
        self._needed_in_calm = max(self._needed_in_calm, needed)
        if needed > self.wanted and self._may_grow():
            # As if each were to share nothing with the others, which is what writing to inherited pages comes to.
            capacity = int(resources.spare_memory() // max(1, *(each.memory() for each in shared)))
            capacity -= max(0, self.wanted - len(shared))
            if capacity < needed - self.wanted:
                self._no_growth_until = monotonic() + _CALM
            self.wanted += max(0, min(capacity, needed - self.wanted))
        if needed >= self.wanted:
            self._calm_since, self._needed_in_calm = monotonic(), 1
        if trial := self._trials.get(runner):
            trial.computes = True
            if self.wanted == 1:
                self._end_trial(runner)

    def _may_grow(self) -> bool:
        return self.wanted < self._most and monotonic() >= self._no_growth_until

    def _is_in_doubt(self, route: Route) -> bool:
        """A job that has been counted against a rate should start when it was counted."""
        return route.task["kind"] not in self._light and not (route.limited and route.needs_slot)

    def _begin_trial(self, runner: Runner) -> None:
        for place, claim in enumerate(runner.seated.values(), 1):
            if place >= min(len(runner.seated), runner.share):
                return
            if self._is_in_doubt(claim.route):
                runner.held_at = place
                self._trials[runner] = _Trial(claim.route.task["kind"], monotonic() + _LONGEST_TRIAL)
                self._stretches[runner] = _stretch_from_now(runner)
                self._look_soon()
                return

    def _end_trial(self, runner: Runner, *, go_on: bool = False) -> None:
        if self._trials.pop(runner, None):
            runner.held_at = None
            if go_on:
                self._begin_trial(runner)
            runner.tell_limit()

    def _look_soon(self) -> None:
        if self._next_look:
            self._next_look.cancel()
        if self._trials:
            self._next_look = asyncio.get_running_loop().call_later(_LOOK_EVERY, self._review)


def _stretch_from_now(runner: Runner) -> _Stretch:
    return _Stretch(monotonic(), runner.cpu_time(), runner.given - len(runner.seated))
