"""The guard on files. On newer kernels it also backs seccomp up for TCP, abstract sockets and signals."""

import os
import stat
import sys
from collections.abc import Iterable
from pathlib import Path

import py_landlock
from py_landlock import AccessFs, abi

from surefoot.sandbox import workspace
from surefoot.sandbox.code import Readable

assert sys.platform == "linux"

_LIST = int(AccessFs.READ_DIR)
_READ = int(AccessFs.READ_FILE | AccessFs.READ_DIR)
_ON_FILES = int(AccessFs.READ_FILE | AccessFs.WRITE_FILE | AccessFs.TRUNCATE)
_CHANGE_FOLDERS = AccessFs.MAKE_REG | AccessFs.MAKE_DIR | AccessFs.REMOVE_FILE | AccessFs.REMOVE_DIR | AccessFs.REFER
_WRITE = _READ | _ON_FILES | int(_CHANGE_FOLDERS)
_ALL_THREADS = py_landlock.RestrictSelfFlag(1 << 3)  # LANDLOCK_RESTRICT_SELF_TSYNC, from version 8

Rule = tuple[str, int]


class Guard:
    def __init__(self) -> None:
        version = py_landlock.get_abi_version()
        self._rights = int(abi.get_supported_fs(version))
        self._handled = py_landlock.RulesetAttr(
            self._rights, abi.get_supported_net(version), abi.get_supported_scope(version)
        )
        self._flags = _ALL_THREADS if version >= 8 else None
        self._outside: list[Rule] = []

    def confine(self, readable: Readable, root: Path) -> None:
        rules = [(path, _READ) for path in readable.whole] + [(path, _LIST) for path in readable.listed]
        # A child gets only what both layers allow, so its own can cover all the code with a few broad rules.
        self._outside = [(path, _READ) for path in {_broadest(path, root) for path, _ in rules} if path]
        self._restrict([*rules, (str(root), _WRITE)])

    def isolate(self) -> None:
        pass

    def narrow(self, folder: Path) -> None:
        self._restrict([*self._outside, (str(folder), _READ), (str(folder / workspace.TEMPORARY), _WRITE)])

    def _restrict(self, rules: Iterable[Rule]) -> None:
        ruleset = py_landlock.create_ruleset(self._handled)
        try:
            for path, rights in [*rules, (os.devnull, _ON_FILES)]:
                self._allow(ruleset, path, rights)
            py_landlock.restrict_self(ruleset, self._flags)
        finally:
            os.close(ruleset)

    def _allow(self, ruleset: py_landlock.RulesetFd, path: str, rights: int) -> None:
        try:
            descriptor = os.open(path, os.O_PATH)
        except OSError:  # this machine lacks it, or this user cannot reach it
            return
        try:
            if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
                rights &= _ON_FILES
            if rights:
                py_landlock.add_rule(ruleset, py_landlock.PathBeneathAttr(rights & self._rights, descriptor))
        finally:
            os.close(descriptor)


def _broadest(path: str, root: Path) -> str | None:
    """The highest folder above `path` that does not hold the other calls' folders."""
    parts = Path(os.path.realpath(path)).parts
    for depth in range(1, len(parts) + 1):
        if parts[:depth] != root.parts[:depth]:
            return os.path.join(*parts[:depth])
    return None
