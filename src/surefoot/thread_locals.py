"""Telling whether a job has left anything on its thread.

A thread costs many times what a quick job does, so one serves job after job, but only while it is as good as new.
Python has no call that lists a thread's `threading.local` objects, so they are counted where it keeps them.
"""

import ctypes
import gc
import itertools
import threading
import weakref
from collections.abc import Callable
from functools import partial

Counter = Callable[[], int]

# Each is called on a new thread, and touches thread-locals that a framework tidies up between jobs by itself.
spared: list[Callable[[], object]] = []


def counter() -> Counter:
    """A function, to be called on this thread, whose value changes when the thread first uses a thread-local."""
    for touch in spared:
        touch()
    for make in _by_sentinel, _by_thread_state:
        if count := make():
            before, trial = count(), threading.local()
            vars(trial)
            if count() != before:
                return count
    return itertools.count().__next__  # with no way to tell, every job gets a new thread


def _by_sentinel() -> Counter | None:
    """From Python 3.12.5, each thread-local holds a weak reference to one object of each thread that has used it."""
    local = threading.local()
    vars(local)
    for part in gc.get_referents(local):
        if isinstance(part, set) and len(part) == 1:
            [watchdog] = part
            return partial(weakref.getweakrefcount, watchdog())
    return None


def _by_thread_state() -> Counter:
    """Before that, each has an entry in the thread's own dict, as has `repr` once it has been used."""
    repr([0])
    address = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_GetDict", ctypes.pythonapi))()
    return partial(len, ctypes.cast(address, ctypes.py_object).value)
