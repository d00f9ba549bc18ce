"""The template: it confines itself, imports the module, and then only forks and reaps, so no call leaves a trace."""

import functools
import gc
import importlib
import importlib.util
import os
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from surefoot._common.channel import Channel
from surefoot.errors import ConfigurationError
from surefoot.sandbox import child, code, function, guards, workspace
from surefoot.sandbox.arguments import signature_of
from surefoot.sandbox.messages import Plan

_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


def fork(body: Callable[[], object], *, keep: list[int], output: int | None = None) -> int:
    """Run `body` in a process that leads its own group, dies with this one, and has no other descriptors."""
    parent = os.getpid()
    with warnings.catch_warnings(action="ignore"):  # about threads that the module's imports started
        pid = os.fork()
    if pid:
        with suppress(OSError):  # both sides do it, so that the group exists whichever runs first
            os.setpgid(pid, pid)
        return pid
    try:
        os.setpgid(0, 0)
        guards.die_with(parent)
        _replace_descriptors(keep, output)
        body()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _replace_descriptors(keep: list[int], output: int | None) -> None:
    null = os.open(os.devnull, os.O_RDWR)
    for standard, source in enumerate([null, output or null, output or null]):
        os.dup2(source, standard)
    low = 3
    for kept in [*sorted(keep), guards.MOST_DESCRIPTORS]:  # some builds of Python close a range one by one
        os.closerange(low, kept)
        low = kept + 1


def main(monitor: Channel, plan: Plan, root: Path) -> None:
    function.role = "template"
    try:
        confinement = guards.Confinement(code.readable(plan), root, plan.allow_missing)
        code.find_without_listing()
        tempfile.tempdir = str(workspace.make(root) / workspace.TEMPORARY)
        os.chdir(tempfile.tempdir)
        module = _import(plan)
    except ConfigurationError as error:
        monitor.send(str(error))
        return
    except Exception as error:
        monitor.send(f"the sandbox for module {plan.module} could not be set up: {error!r}")
        return
    os.environ.clear()
    os.putenv("OMP_NUM_THREADS", "1")  # for native libraries that load later
    sys.stdout.flush()
    gc.collect()
    gc.freeze()  # a child's collector would otherwise copy every page
    monitor.send(None)
    while True:
        (command, pid), descriptors = monitor.receive_with_descriptors()
        if command == "reap":
            _, status, usage = os.wait4(pid, 0)
            monitor.send([os.waitstatus_to_exitcode(status), usage.ru_maxrss * _MAXRSS_UNIT])
            continue
        requests, output = descriptors
        body = functools.partial(child.main, requests, confinement, functools.partial(_find, module))
        monitor.send(fork(body, keep=descriptors, output=output))
        os.close(requests)
        os.close(output)


def _import(plan: Plan) -> ModuleType:
    try:
        module = importlib.import_module(plan.module) if _is_found_by_name(plan) else _load_file(plan)
    except BaseException as error:
        own_frames = [f for f in traceback.extract_tb(error.__traceback__)[1:] if not f.filename.startswith("<")]
        place = f" at {own_frames[-1].filename}:{own_frames[-1].lineno}" if own_frames else ""
        raise ConfigurationError(
            f"module {plan.module} does not import in the sandbox ({type(error).__name__}: {error}{place}). "
            "It and its parent packages must import with no environment, no network and no files but code: "
            "move the sandboxed function to a module that does, or name data files in `reads`"
        ) from None
    if plan.is_main:
        sys.modules["__main__"] = sys.modules["__mp_main__"] = module  # where the caller's classes say that they live
    for declaration in list(function.declared.values()):
        with suppress(Exception):  # done once here to spare each child; the caller reports a bad annotation
            signature_of(declaration.fn)
    return module


def _is_found_by_name(plan: Plan) -> bool:
    """Not so for a script, or for a module that a test runner loaded from its path."""
    if plan.module in sys.modules:
        found = getattr(sys.modules[plan.module], "__file__", None)
    else:
        try:
            spec = importlib.util.find_spec(plan.module)
        except ModuleNotFoundError as error:
            if f"{plan.module}.".startswith(f"{error.name}."):
                return False
            raise
        found = spec and spec.origin
    return found is not None and os.path.realpath(found) == os.path.realpath(plan.file)


def _load_file(plan: Plan) -> ModuleType:
    loader = importlib.machinery.SourceFileLoader(plan.module, plan.file)  # a script need not end in .py
    spec = importlib.util.spec_from_file_location(plan.module, plan.file, loader=loader)
    assert spec
    module = sys.modules[plan.module] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _find(module: ModuleType, name: str) -> Any:
    if declaration := function.declared.get((module.__name__, name)):
        return declaration.fn
    return functools.reduce(getattr, name.split("."), module)  # another module applied the decorator
