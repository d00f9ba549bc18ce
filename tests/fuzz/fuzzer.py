"""Gives a parser mutations of its seeds, in a process with caps on memory and on CPU time per input.

An input follows from the run's seed and its own number, so a process that it kills need not have saved it.
"""

import itertools
import multiprocessing
import os
import random
import re
import resource
import signal
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

_LONGEST = 64 * 1024
_PIECE = re.compile(rb"\w+|.", re.DOTALL)
_AWKWARD = [
    *(text.encode() for text in "\0\t\n\r \"'\\\x7f\x85\xa0\u2028\ufeff\uffffİß\u017fK٣²\U0001f600"),
    *b"\xff \xc3 \xed\xa0\x80 0 -1 1.5 1e999 1e-999 nan 2147483648 18446744073709551616".split(),
]


@dataclass(frozen=True)
class Target:
    parse: Callable[[str, bytes], object]  # takes the name of a seed, and a mutation of it
    refusals: tuple[type[Exception], ...]
    seeds: Sequence[tuple[str, bytes]]
    words: Sequence[bytes] = ()

    def input(self, seed, number):
        rng = random.Random(f"{seed} {number}")
        name, data = rng.choice(self.seeds)
        for _ in range(rng.choice([1, 1, 1, 2, 2, 3, 6])):
            data = self._mutated(data, rng)[:_LONGEST]
        return name, data

    def accepts(self, name, data):
        try:
            self.parse(name, data)
        except self.refusals as refusal:
            if not str(refusal):
                raise AssertionError("a refusal must say why") from refusal
            return False
        return True

    def _mutated(self, data, rng):
        pieces = _PIECE.findall(data)
        span = _span(pieces, rng)
        match rng.choices(["word", "awkward", "splice", "drop", "repeat", "byte", "cut"], [8, 4, 6, 3, 2, 1, 1])[0]:
            case "word":
                pieces[span] = [rng.choice(self.words or _AWKWARD)]
            case "awkward":
                pieces[span] = [rng.choice(_AWKWARD)]
            case "splice":
                other = _PIECE.findall(rng.choice(self.seeds)[1])
                pieces[span] = other[_span(other, rng)]
            case "drop":
                del pieces[span]
            case "repeat":
                pieces[span] = [b"".join(pieces[span])[:200] * rng.choice([2, 2, 2, 3, 3, 40, 101, 5000])]
            case "byte":
                pieces[span] = [rng.randbytes(1)]
            case "cut":
                del pieces[span.start :]
        return b"".join(pieces)


def _span(pieces, rng):
    start = rng.randint(0, len(pieces))
    return slice(start, start + rng.choice([0, 0, 1, 1, 1, 1, 2, 3, 8, 30]))


@dataclass
class Report:
    inputs: int = 0
    accepted: int = 0
    cpu: float = 0
    faults: dict[str, tuple[str, bytes]] = field(default_factory=dict)  # the shortest input of each kind of fault


def fuzz(target, *, seed, seconds=float("inf"), inputs=float("inf"), cpu_cap=2.0, memory_cap=2**30):
    """Runs until it has used that many seconds of CPU, or tried that many inputs."""
    forking = multiprocessing.get_context("fork")
    tried, accepted = forking.RawValue("q"), forking.RawValue("q")
    report, cpu_before = Report(), _cpu_of_children()

    def try_inputs(faults):
        resource.setrlimit(resource.RLIMIT_DATA, (memory_cap, memory_cap))
        for number in itertools.count(tried.value):
            if number >= inputs or report.cpu + time.process_time() >= seconds:
                return
            case = target.input(seed, number)
            tried.value += 1
            signal.setitimer(signal.ITIMER_PROF, cpu_cap)  # it has no handler, so it ends native code too
            try:
                accepted.value += target.accepts(*case)
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # a panic in Rust is no Exception
                place = traceback.extract_tb(error.__traceback__)[-1]
                faults.send((f"{type(error).__name__} at {place.filename}:{place.lineno}", case))
            signal.setitimer(signal.ITIMER_PROF, 0)

    def note(fault, case):
        report.faults[fault] = min(report.faults.get(fault, case), case, key=lambda case: len(case[1]))

    while tried.value < inputs and report.cpu < seconds:
        receiver, sender = forking.Pipe(duplex=False)
        child = forking.Process(target=try_inputs, args=[sender])
        child.start()
        sender.close()
        for fault, case in _received(receiver):
            note(fault, case)
        child.join()
        report.cpu = _cpu_of_children() - cpu_before
        if not child.exitcode:
            break
        ending = "over the time cap" if child.exitcode == -signal.SIGPROF else f"exit code {child.exitcode}"
        note(f"{ending} at input {tried.value - 1}", target.input(seed, tried.value - 1))
    report.inputs, report.accepted = tried.value, accepted.value
    return report


def _received(receiver):
    with receiver:
        while True:
            try:
                yield receiver.recv()
            except EOFError:
                return


def _cpu_of_children():
    times = os.times()
    return times.children_user + times.children_system
