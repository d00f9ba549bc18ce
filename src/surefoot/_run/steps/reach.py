"""Whether anything but a job's own branches could complete a future.

A branch in `asyncio.wait` or `Queue.get` and one in `asyncio.sleep` or a socket's `read` all await a plain future. They
differ in who holds it: only other branches, or also a timer, a transport, a thread or another job. That is found as the
garbage collector finds it, by comparing each object's reference count with the references that the branches account
for. What is not looked into counts as outside, so the error is always to keep a job running.
"""

import asyncio
import gc
import sys
import weakref
from collections import Counter, deque
from collections.abc import Collection
from types import AsyncGeneratorType, CoroutineType, FunctionType, ModuleType
from typing import Any

from surefoot._run.run import Flow

_DEEPEST = 5  # references from a coroutine or an object of asyncio: further down is only the task's data
_OPAQUE = (type, ModuleType, asyncio.AbstractEventLoop, asyncio.Task, Flow)


def can_be_reached_from_outside(wanted: set[int], tasks: Collection[asyncio.Task[Any]]) -> bool:
    """Takes the ids of futures, since a reference that the caller held would count as one from outside."""
    if not wanted:
        return False
    objects, links = _explore(tasks)
    known = Counter(target for targets in links.values() for target in targets)
    if not wanted <= objects.keys():
        return True

    # A coroutine goes on only when its task does, whoever else holds either.
    passable = {key for key in objects if not issubclass(type(objects[key]), asyncio.Task | CoroutineType)}
    reached = [key for key in passable if _holders(objects, key) > known[key]]
    while reached:
        if (key := reached.pop()) in wanted:
            return True
        if key in passable:
            passable.remove(key)
            reached += links.get(key, ())
    return False


def has_timeout(tasks: Collection[asyncio.Task[Any]]) -> bool:
    """Whether a timer may cancel one of these. That is so if one object holds both, as `asyncio.timeout` does."""
    objects, links = _explore(tasks)
    timers = {key for key, held in objects.items() if type(held).__name__ == "TimerHandle" and not held.cancelled()}
    targets = set(map(id, tasks))
    return any(not timers.isdisjoint(held) and not targets.isdisjoint(held) for held in links.values())


def _explore(tasks: Collection[asyncio.Task[Any]]) -> tuple[dict[int, Any], dict[int, list[int]]]:
    """What the tasks hold, and what each of those refers to, by id."""
    objects: dict[int, Any] = {id(task): task for task in tasks}
    links: dict[int, list[int]] = {}
    pending = deque((key, 0) for key in objects)
    while pending:
        key, depth = pending.popleft()
        referents = list(filter(gc.is_tracked, _referents(objects[key])))
        links[key] = list(map(id, referents))
        for referent in referents:
            kind = type(referent)  # `isinstance` would ask a lazy proxy for its class
            if id(referent) in objects or issubclass(kind, _OPAQUE):
                continue
            if kind is CoroutineType or str(kind.__module__).startswith(("asyncio.", "_asyncio")):
                pending.appendleft((id(referent), 0))
            elif depth < _DEEPEST:
                pending.append((id(referent), depth + 1))
            else:
                continue
            objects[id(referent)] = referent
    return objects, links


def _referents(holder: Any) -> list[Any]:
    if type(holder) is FunctionType:  # its globals are everybody's
        return [holder.__closure__, holder.__defaults__, holder.__kwdefaults__]
    return gc.get_referents(holder)


def _holders(objects: dict[int, Any], key: int) -> int:
    strong = sys.getrefcount(objects[key]) - 2  # less the dict's and the argument's
    if type(objects[key]) is AsyncGeneratorType:  # the loop knows each, but only to close it
        return strong
    return strong + weakref.getweakrefcount(objects[key])  # a protocol holds its `StreamReader` weakly
