"""Confinement, in two layers: the template's before it imports the module, and a narrower one for each child."""

import ctypes
import importlib
import os
import resource
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from surefoot.errors import ConfigurationError
from surefoot.sandbox.code import Readable
from surefoot.sandbox.messages import Request

ALLOW_MISSING = "SUREFOOT_SANDBOX_ALLOW_MISSING"
GUARDS = {
    "landlock": "read and write every file that this user can",
    "seccomp": "use the network and start processes",
}
_NEEDS = {
    "landlock": "It needs Linux 5.13 or later with Landlock enabled, and a container that lets its calls through",
    "seccomp": "It needs Linux and the system's libseccomp (`apt install libseccomp2`)",
}
_INSTALL = "Install surefoot with its `sandbox` extra"
MOST_DESCRIPTORS = 256

_GIB = 2**30
_PR_SET_PDEATHSIG = 1
_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION_3 = 0x20080522
_CAP_DAC_OVERRIDE_AND_READ_SEARCH = 0b110

_libc = ctypes.CDLL(None, use_errno=True)


class Guard(Protocol):
    def confine(self, readable: Readable, root: Path) -> None: ...
    def isolate(self) -> None: ...
    def narrow(self, folder: Path) -> None: ...


class Confinement:
    """Making one confines this process, which must have a single thread."""

    def __init__(self, readable: Readable, root: Path, allow_missing: Sequence[str]) -> None:
        self._allow_missing = allow_missing
        self._guards: list[Guard] = []
        loaded: dict[str, Guard] = {}
        for name in GUARDS:  # all before any is applied, since loading one runs ldconfig
            with self._unless_missing(name):
                if sys.platform != "linux":
                    raise OSError(f"this is {sys.platform}")
                loaded[name] = importlib.import_module(f"surefoot.sandbox.{name}").Guard()
        if sys.platform == "linux":
            with suppress(OSError):  # if the machine runs out of memory, the sandbox should go first
                Path("/proc/self/oom_score_adj").write_text("1000")
            _drop_privileges()
        _lower(resource.RLIMIT_CORE, 0)
        _lower(resource.RLIMIT_NOFILE, MOST_DESCRIPTORS)
        for name, guard in loaded.items():
            with self._unless_missing(name):
                guard.confine(readable, root)
                self._guards.append(guard)

    def isolate(self) -> None:
        """In a child, while it waits: the part of its layer that is the same for every call."""
        for guard in self._guards:
            guard.isolate()

    def narrow(self, request: Request) -> None:
        _lower(resource.RLIMIT_FSIZE, max(_GIB, request.max_result))
        if sys.platform == "linux":  # only a backstop for the monitor's poll: it counts pages that were never touched
            _lower(resource.RLIMIT_DATA, 2 * request.memory + 4 * _GIB)
        for guard in self._guards:
            guard.narrow(Path(request.folder))

    @contextmanager
    def _unless_missing(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if name not in self._allow_missing:
                remedy = _INSTALL if isinstance(error, ImportError) else _NEEDS[name]
                names = GUARDS if sys.platform != "linux" else [*self._allow_missing, name]
                raise ConfigurationError(
                    f"the sandbox's {name} guard is unavailable ({error}). {remedy}. Without it a sandboxed function "
                    f"can {GUARDS[name]}; to accept that, set {ALLOW_MISSING}={','.join(names)}"
                ) from None


def die_with(parent: int) -> None:
    if sys.platform == "linux":
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def _drop_privileges() -> None:
    """Root keeps only its way past file modes, which it may need to read the code, and which Landlock overrules."""
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    held = (ctypes.c_uint32 * 6)()  # effective, permitted and inheritable: the low halves, then the high
    _check(_libc.capget(header, held))
    kept = held[0] & _CAP_DAC_OVERRIDE_AND_READ_SEARCH
    _check(_libc.capset(header, (ctypes.c_uint32 * 6)(kept, kept)))


def _lower(kind: int, most: int) -> None:
    _, hard = resource.getrlimit(kind)
    limit = most if hard == resource.RLIM_INFINITY else min(most, hard)
    resource.setrlimit(kind, (limit, limit))


def _prctl(option: int, value: int) -> None:
    _check(_libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def _check(status: int) -> None:
    if status:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
