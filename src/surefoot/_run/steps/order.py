"""Giving a flow the ends of its durable calls one at a time, in the order of their positions, in every run."""

import heapq
import itertools
import logging
import math
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from surefoot._db.steps import Key, Place
from surefoot._run.run import Run, Stop, Suspend
from surefoot._run.steps.branches import Branches, Future
from surefoot._run.steps.storage import Storage

log = logging.getLogger("surefoot")

# While a branch is busy, an overdue call is given twice the time that it once took to come, within these bounds.
_PATIENCE, _MOST_PATIENCE = 5.0, 60.0
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.002, 0.25
_SOONEST_POLL, _LATEST_POLL = 0.02, 0.5
_LONG_WAIT = 60.0


@dataclass(eq=False)
class Wait:
    key: Key
    end: Callable[[int], Awaitable[Any]]  # tries to end it at this position, and returns None if it goes on
    stay: Callable[[], float]  # the seconds for which it is worth keeping the run, or 0
    is_due: bool = False
    since: float = field(default_factory=monotonic)


@dataclass(order=True)
class _Turn:
    position: float
    arrival: int
    future: Future = field(compare=False)


class Expected:
    """The positions whose calls are still to come. Any may fail to: the code or its data may have changed."""

    def __init__(self) -> None:
        self._patience: dict[int, float] = {}
        self._heap: list[int] = []
        self._passed_over: dict[int, float] = {}

    def add(self, position: int, patience: float) -> None:
        self._patience[position] = patience
        heapq.heappush(self._heap, position)

    def remove(self, position: int) -> None:
        self._patience.pop(position, None)
        if self._passed_over.pop(position, None) is not None:  # it was only late, so the others may be too
            while self._passed_over:
                self.add(*self._passed_over.popitem())

    def patience_at(self, position: float) -> float | None:
        """How long this position waits for those before it, or None if none is expected."""
        while self._heap and self._heap[0] not in self._patience:
            heapq.heappop(self._heap)
        return self._patience[self._heap[0]] if self._heap and self._heap[0] < position else None

    def pass_over(self, up_to: float) -> None:
        while (patience := self.patience_at(up_to)) is not None and patience < math.inf:
            self._passed_over[self._heap[0]] = self._patience.pop(self._heap[0])


class Order:
    """A branch that is alone passes straight through. Others are parked, and a *conductor* beside them wakes each in
    its turn, ends the waits whose cause has come, and suspends the run when nothing else can happen."""

    def __init__(self, run: Run, storage: Storage, branches: Branches, suspend: Callable[[list[Key]], None]) -> None:
        self.branches = branches
        self._run = run
        self._storage = storage
        self._suspend = suspend
        self._lock = threading.RLock()  # never held across an await
        self._expected = Expected()
        self._positions: Iterator[int] = itertools.count(1)
        self._end_of_record = 0.5
        self._arrivals = itertools.count()
        self._turns: list[_Turn] = []
        self._waits: dict[Future, Wait] = {}
        self._parked: dict[Future, Any] = {}  # each with its branch
        self._calls = 0  # in progress, parked or not
        self._wait_calls = 0
        self._is_conducted = False
        self._is_closed = False
        self._has_warned = False
        self._error: BaseException | None = None
        self._woken: Any = None
        self._stalled_since: float | None = None
        self._pause = _SHORTEST_PAUSE
        self._poll_at = self._look_at = 0.0
        self._poll_pause = _SOONEST_POLL

    def replay(self, places: list[Place], positions: Iterator[int]) -> None:
        """Expect these recorded calls, and number new ones from `positions`."""
        self._positions = positions
        for position, _, _, elapsed in places:
            if position is not None:
                self._expected.add(position, max(_PATIENCE, min(2 * (elapsed or 0), _MOST_PATIENCE)))
                self._end_of_record = max(self._end_of_record, position + 0.5)

    @contextmanager
    def calling(self, *, waits: bool) -> Iterator[None]:
        with self._lock:
            self.branches.current()
            self._calls += 1
            self._wait_calls += waits
        try:
            yield
        finally:
            with self._lock:
                self._calls -= 1
                self._wait_calls -= waits
                self._nudge()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """A call that is in progress turns into a wait for a while."""
        with self._lock:
            self._wait_calls += 1
        try:
            yield
        finally:
            with self._lock:
                self._wait_calls -= 1

    def reserve(self) -> int:
        """The next position. Later ones wait until it has had its `turn`, or is withdrawn."""
        with self._lock:
            position = next(self._positions)
            self._expected.add(position, math.inf)
        return position

    def withdraw(self, position: int | None) -> None:
        if position is not None:
            with self._lock:
                self._expected.remove(position)

    async def catch_up(self) -> None:
        """Hold a call that is not on record until those that are have been replayed, which may cancel it."""
        with self._lock:
            is_behind = self._expected.patience_at(self._end_of_record) is not None or (
                self._turns and self._turns[0].position < self._end_of_record
            )
        if is_behind:
            await self._hold(self._end_of_record, None)
            if self._error:
                raise self._error

    async def turn(self, position: int) -> None:
        """Hold a call that has ended until those before it have been given out, and acted on."""
        await self._hold(position, position)

    async def wait(self, wait: Wait) -> Any:
        """Hold a wait that has begun, until it ends."""
        future = self.branches.new_future()
        with self._lock:
            if self._error:
                raise self._error
            if self._is_closed:
                self.branches.dismiss(future)
            else:
                self._waits[future] = wait
                self._poll_at, self._poll_pause = 0.0, _SOONEST_POLL
                self._park(future)
        return await self._wake_from(future)

    def abort(self, error: BaseException) -> None:
        """The run is over: raise this in every parked branch."""
        with self._lock:
            self._error = error
            self._raise_in_parked(error)

    def close(self) -> None:
        """The task has returned. Its steps may finish, and its waits are left behind."""
        with self._lock:
            self._is_closed = True
            for future in list(self._parked):
                if future in self._waits and not future.done():
                    self.branches.dismiss(future)
                self._wake(future, None)

    async def _hold(self, position: float, own: int | None) -> None:
        with self._lock:
            self.withdraw(own)
            if self._error or self._is_closed:
                return
            is_next = self._expected.patience_at(position) is None
            if not self._parked and (self.branches.may_hurry() if is_next else self.branches.is_alone()):
                return
            future = self.branches.new_future()
            heapq.heappush(self._turns, _Turn(position, next(self._arrivals), future))
            self._park(future)
        await self._wake_from(future)

    def _park(self, future: Future) -> None:
        self._parked[future] = self.branches.current()
        if not self._is_conducted:
            self._is_conducted = True
            self.branches.start(self._conduct)
        self._nudge()

    async def _wake_from(self, future: Future) -> Any:
        try:
            return await self.branches.wait(future)
        finally:
            with self._lock:
                self._unpark(future)

    def _unpark(self, future: Future) -> Any:
        self._waits.pop(future, None)
        return self._parked.pop(future, None)

    def _wake(self, future: Future, value: Any) -> None:
        self._woken = self._unpark(future)
        if not future.done():
            future.set_result(value)

    def _raise_in_parked(self, error: BaseException) -> None:
        for future in list(self._parked):
            self._unpark(future)
            if not future.done():
                future.set_exception(error)
        self._nudge()

    def _nudge(self) -> None:
        if self._is_conducted:
            self._pause = _SHORTEST_PAUSE
            self.branches.nudge()

    async def _conduct(self) -> None:
        while True:
            try:
                woken, self._woken = self._woken, None
                await self.branches.settle(woken)
                with self._lock:
                    if self._run.stopped and not self._is_closed:
                        self._raise_in_parked(Stop())
                    if not self._parked:
                        self._turns.clear()
                        self._is_conducted, self._stalled_since = False, None
                        return
                if not await self._advance():
                    self._warn_if_held_up()
                    pause, self._pause = self._pause, min(self._pause * 1.5, _LONGEST_PAUSE)
                    await self.branches.pause(min(pause, max(self._poll_at - monotonic(), 0) or pause))
            except BaseException as error:
                with self._lock:
                    if not self._parked:
                        self._is_conducted = False
                        return
                    self._raise_in_parked(error)

    async def _advance(self) -> bool:
        """Returns whether there may be more to do at once."""
        # Waits that race are judged together, so none while another is on its way.
        if self._waits and self._wait_calls == len(self._waits) and monotonic() >= self._poll_at:
            await self._poll()
        with self._lock:
            turn = self._next_turn()
            wait = turn and self._waits.get(turn.future)
            if turn and not wait:
                self._wake(turn.future, None)
            may_suspend = not turn and not self._turns and self._is_idle()
            may_suspend = may_suspend and not any(each.stay() for each in self._waits.values())
        if turn and wait:
            outcome = await wait.end(int(turn.position))
            with self._lock:
                wait.is_due = False
                if outcome is not None:
                    self._wake(turn.future, outcome)
        elif may_suspend:
            await self._suspend_unless_due()
        return bool(turn or may_suspend)

    def _warn_if_held_up(self) -> None:
        """A loop that never ends, which may be a library's, would otherwise show only as the run's timeout."""
        with self._lock:
            oldest = next(iter(self._waits.values()), None)
            if self._has_warned or not oldest or self._calls > len(self._parked):
                return
        if monotonic() - oldest.since > _LONG_WAIT:
            self._has_warned = True
            log.warning(
                "job %s cannot suspend, since a branch beside its wait is still busy: "
                "before a long wait, cancel background loops and close the clients that have one",
                self._run.id,
            )

    def _next_turn(self) -> _Turn | None:
        while self._turns and self._turns[0].future.done():  # its branch was cancelled
            heapq.heappop(self._turns)
        if self._turns and (patience := self._expected.patience_at(self._turns[0].position)) is not None:
            self._stalled_since = self._stalled_since or monotonic()
            if monotonic() - self._stalled_since < patience and not self._is_idle():
                return None
            self._expected.pass_over(self._turns[0].position)
            if self._expected.patience_at(self._turns[0].position) is not None:
                return None
        self._stalled_since = None
        return heapq.heappop(self._turns) if self._turns else None

    def _is_idle(self) -> bool:
        """Looking costs more with more branches, so after a look in vain there is none for ten times as long."""
        started = monotonic()
        if not self._parked or self._calls > len(self._parked) or started < self._look_at:
            return False
        if self.branches.are_idle(self._parked):
            return True
        self._look_at = started + 10 * (monotonic() - started)
        return False

    async def _poll(self) -> None:
        """Give a turn to each wait whose cause has come, the earliest first."""
        with self._lock:
            futures = {wait.key: future for future, wait in self._waits.items() if not wait.is_due}
            self._poll_at = monotonic() + self._poll_pause
            self._poll_pause = min(self._poll_pause * 1.5, _LATEST_POLL)
        due = await self._storage.due(list(futures)) if futures else {}
        with self._lock:
            for key in sorted(due, key=lambda key: (due[key], key[1])):
                if due[key] > 0:
                    self._poll_at = min(self._poll_at, monotonic() + due[key])
                    break
                if wait := self._waits.get(futures[key]):
                    wait.is_due = True
                    heapq.heappush(self._turns, _Turn(next(self._positions), next(self._arrivals), futures[key]))

    async def _suspend_unless_due(self) -> None:
        await self._poll()
        with self._lock:
            if self._turns or not self._is_idle():
                return
            keys = [wait.key for wait in self._waits.values()]
        await self._storage.suspend(keys)
        with self._lock:
            if not self._error and keys == [wait.key for wait in self._waits.values()]:
                parked = dict(self._parked)
                self._suspend(keys)
                self.branches.unwind(parked, self._error or Suspend())
