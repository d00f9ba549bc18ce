import ctypes
import mmap
import os
import pickle
import signal
import sys
import threading
import time
from pathlib import Path

import pytest

from surefoot.sandbox import SandboxError, sandboxed

MIB = 2**20


def code_of(function, *args):
    with pytest.raises(SandboxError) as caught:
        function(*args)
    return caught.value.code


@sandboxed(timeout=0.2)
def stall(how: str) -> None:
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    while True:
        if how == "sleep":
            time.sleep(60)
        elif how == "print":
            print("x" * 10_000)
        elif how == "stop":
            os.kill(os.getpid(), signal.SIGSTOP)


@pytest.mark.parametrize("how", ["sleep", "spin", "print", "stop"])
def test_the_deadline_needs_no_help_from_the_function(how):
    assert code_of(stall, how) == "timeout"


@sandboxed(memory="64MiB")
def use_memory(how: str, size: int) -> int:
    if how == "heap":
        held = b"x" * size
    elif how == "brief":
        return len(b"x" * size)
    elif how == "untouched":
        return len(mmap.mmap(-1, size))
    else:
        held = mmap.mmap(-1, size)
        for offset in range(0, size, mmap.PAGESIZE):
            held[offset] = 1
    time.sleep(60 if size > 64 * MIB else 0.05)
    return len(held)


@pytest.mark.parametrize(
    ("how", "size"), [("heap", 100 * MIB), ("shared", 100 * MIB), ("brief", 72 * MIB), ("heap", 2**60)]
)
def test_memory_is_bounded(how, size):
    with pytest.raises(MemoryError, match="more than 64 MiB") as caught:
        use_memory(how, size)
    assert isinstance(caught.value, SandboxError)
    assert caught.value.code == "memory"


@pytest.mark.parametrize(("how", "size"), [("heap", 40 * MIB), ("untouched", 1024 * MIB)])
def test_only_what_the_call_makes_resident_counts(how, size):
    assert use_memory(how, size) == size


@sandboxed
def die(how: str) -> int:
    print("last words \x1b[2J", file=sys.stderr)
    if how == "segfault":
        ctypes.string_at(0)
    elif how == "abort":
        os.abort()
    elif how == "sys.exit":
        sys.exit(0)
    elif how == "threads":
        for _ in range(300):
            threading.Thread(target=time.sleep, args=(60,)).start()
        time.sleep(60)
    elif how != "survive":
        os._exit(int(how))
    return 1


@pytest.mark.parametrize("how", ["segfault", "abort", "sys.exit", "threads", "0", "3"])
def test_a_crash_ends_only_its_own_call(how):
    assert code_of(die, how) == "crashed"
    assert die("survive") == 1


def test_a_crash_says_how_and_what_was_printed():
    with pytest.raises(SandboxError, match=r"die died of signal 11") as caught:
        die("segfault")
    assert "last words \N{REPLACEMENT CHARACTER}[2J" in caught.value.__notes__[0]


def test_the_error_can_cross_to_another_process():
    with pytest.raises(SandboxError) as caught:
        use_memory("heap", 2**60)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copy, MemoryError)
    assert (copy.code, str(copy)) == ("memory", str(caught.value))


@sandboxed
def litter() -> str:
    start = Path.cwd()
    os.mkdir("closed", 0o300)
    Path("closed/file").touch()
    for _ in range(1100):
        os.mkdir("deeper")
        os.chdir("deeper")
    return str(start)


def test_its_folder_is_removed_whatever_it_holds():
    assert not Path(litter()).parent.exists()
