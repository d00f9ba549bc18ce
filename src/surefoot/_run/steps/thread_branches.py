"""The branches of a sync task: its threads. Only their stacks tell whose they are, and why they wait."""

import concurrent.futures
import itertools
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import FrameType
from typing import Any

from surefoot._db.session import blocking
from surefoot._run.run import Flow, Stop
from surefoot._run.steps.branches import Future

_PARTS = (threading.Thread, ThreadPoolExecutor, concurrent.futures.Future)
_PLUMBING = ("threading", "concurrent.futures", "surefoot._run.steps", "surefoot._run.context")
_CALLERS = ("_WorkItem.run", "Thread.run")  # on top while a function written in C runs
_IN_STEP = ("StepCalls._evaluate", "StepCalls._record")
_OWN_CODE_SECONDS = 0.005  # for how long a thread in the task's own code is given to pass a result on
_PLUMBING_SECONDS = 1.0


class ThreadBranches:
    def __init__(self, flow: Flow) -> None:
        self._trunk = flow.trunk
        self._callers: set[threading.Thread] = set()  # apart from the trunk
        self._nudged = threading.Event()

    def current(self) -> Any:
        if (ident := threading.get_ident()) != self._trunk:
            self._callers.add(threading.current_thread())
        return ident

    def is_alone(self) -> bool:
        return self.may_hurry() and not any(map(_is_unfinished, _parts_in(sys._getframe())))

    def may_hurry(self) -> bool:
        if threading.get_ident() != self._trunk:
            return False
        if self._callers:
            self._callers -= {thread for thread in self._callers.copy() if not thread.is_alive()}
        return not self._callers

    def are_idle(self, parked: Mapping[Future, Any]) -> bool:
        with _all_stacks() as stacks:
            return self._are_idle(parked, stacks)

    def _are_idle(self, parked: Mapping[Future, Any], stacks: Mapping[Any, FrameType]) -> bool:
        threads = {self._trunk, *parked.values()} & stacks.keys()
        parts = [part for thread in threads for part in _parts_in(stacks[thread])]
        others = {part for part in parts if isinstance(part, threading.Thread)} | self._callers.copy()
        threads |= {thread.ident for thread in others if thread.is_alive()}  # the id of one that has ended is reused

        # A pool's threads count with it, and so do those of the pool that runs a future or a parked branch.
        futures = {part for part in parts if isinstance(part, concurrent.futures.Future) and not part.done()}
        queues = {part._work_queue for part in parts if isinstance(part, ThreadPoolExecutor)}
        workers = {thread: work for thread, frame in stacks.items() if (work := _work_of(frame))}
        queues |= {queue for thread, (queue, future) in workers.items() if thread in threads or future in futures}
        ours = {thread: future for thread, (queue, future) in workers.items() if queue in queues}
        for future in futures.difference(ours.values(), parked):
            if future.running() or not any(not queue.empty() for queue in queues):
                return False  # something else is to complete it
        return all(_waits_for_a_branch(stacks[thread]) for thread in (threads | ours.keys()) & stacks.keys())

    async def settle(self, woken: Any) -> None:
        started = time.monotonic()
        while True:
            with _all_stacks() as stacks:
                threads = {woken, self._trunk} & stacks.keys()
                if all(_time_to_settle(stacks[thread]) <= time.monotonic() - started for thread in threads):
                    return
            time.sleep(0.0001)

    def new_future(self) -> Future:
        return concurrent.futures.Future()

    async def wait(self, future: Future) -> Any:
        return future.result()

    def start(self, conduct: Callable[[], Coroutine[Any, Any, None]]) -> None:
        threading.Thread(target=lambda: blocking(conduct()), name="surefoot-order", daemon=True).start()

    async def pause(self, seconds: float) -> None:
        self._nudged.wait(seconds)
        self._nudged.clear()

    def nudge(self) -> None:
        self._nudged.set()

    def dismiss(self, future: Future) -> None:
        future.set_exception(Stop())

    def unwind(self, parked: Mapping[Future, Any], error: BaseException) -> None:
        """The others get the error from the futures of those that were parked."""


@contextmanager
def _all_stacks() -> Iterator[dict[Any, FrameType]]:
    """They include the frame that holds them, and that circle would keep every task's variables alive."""
    stacks = sys._current_frames()
    try:
        yield stacks
    finally:
        stacks.clear()


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _parts_in(top: FrameType) -> Iterator[Any]:
    """The threads, pools and futures in the variables of a flow's own functions."""
    for frame in _outwards(top):
        if _module(frame).startswith("surefoot._worker") or frame.f_code.co_qualname == "StepCalls._evaluate":
            return
        if not _module(frame).startswith(("threading", "concurrent.futures.thread", "surefoot._run.steps")):
            for value in list(frame.f_locals.values()):
                yield from _parts_of(value)


def _parts_of(value: Any) -> list[Any]:
    if type(value) is dict:
        return _leading(value.keys()) + _leading(value.values())
    return _leading(value if type(value) in (list, tuple, set) else [value])


def _leading(values: Any) -> list[Any]:
    """Stops at the first that is no part, so that a long list of data costs nothing."""
    try:
        return list(itertools.takewhile(lambda value: issubclass(type(value), _PARTS), values))
    except RuntimeError:  # its thread has changed it meanwhile, and so is not idle anyway
        return []


def _is_unfinished(part: Any) -> bool:
    if isinstance(part, ThreadPoolExecutor):
        return any(thread.is_alive() for thread in list(part._threads))
    return part.is_alive() if isinstance(part, threading.Thread) else not part.done()


def _work_of(top: FrameType) -> tuple[Any, Any] | None:
    """For a thread of a pool: the pool's queue, and the future that it is working on."""
    for frame in _outwards(top):
        if frame.f_code.co_name == "_worker" and _module(frame) == "concurrent.futures.thread":
            variables = frame.f_locals
            return variables["work_queue"], getattr(variables.get("work_item"), "future", None)
    return None


def _is_blocked(top: FrameType) -> bool:
    """A thread that has been woken looks the same until it has the interpreter, so this checks what it waits for."""
    if not _module(top).startswith(_PLUMBING):
        return False
    variables = top.f_locals
    match top.f_code.co_qualname:
        case "Condition.wait":
            return variables.get("waiter") in list(variables["self"]._waiters)
        case "Thread.join" | "Thread._wait_for_tstate_lock":
            return bool(variables["self"].is_alive())
        case "_worker":
            return "work_item" not in variables and bool(variables["work_queue"].empty())
    return False


def _time_to_settle(top: FrameType) -> float:
    if _is_blocked(top):
        return 0
    if _module(top).startswith(_PLUMBING) and top.f_code.co_qualname not in _CALLERS:
        return _PLUMBING_SECONDS
    is_in_step = any(frame.f_code.co_qualname in _IN_STEP for frame in _outwards(top))
    return 0 if is_in_step else _OWN_CODE_SECONDS


def _waits_for_a_branch(top: FrameType) -> bool:
    """An event, a queue or a timeout may be anybody's."""
    if not _is_blocked(top):
        return False
    if top.f_code.co_qualname != "Condition.wait":
        return top.f_locals.get("timeout") in (None, -1)
    caller = next((frame for frame in _outwards(top) if _module(frame) != "threading"), top)
    return _module(caller) == "concurrent.futures._base" and top.f_locals["timeout"] is None
