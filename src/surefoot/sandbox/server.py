"""The caller's handle on a monitor and its template. Each module has one, started at its first call."""

import atexit
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, BinaryIO

from surefoot._common import validation
from surefoot._common.channel import Channel
from surefoot._common.processes import wait_or_kill
from surefoot.errors import ConfigurationError
from surefoot.sandbox import code, workspace
from surefoot.sandbox.arguments import signature_of
from surefoot.sandbox.declaration import Declaration
from surefoot.sandbox.guards import ALLOW_MISSING, GUARDS
from surefoot.sandbox.messages import Plan, Request

_BOOTSTRAP = "import sys; sys.path[:] = sys.argv[1:]; from surefoot.sandbox.monitor import main; main()"
_INTERPRETER_NEEDS = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPYCACHEPREFIX")
_ENVIRONMENT = {"PYTHON_DOTENV_DISABLED": "1", "OMP_NUM_THREADS": "1"}
_START_SECONDS = 60

Key = tuple[str, tuple[str, ...]]


class ServerGone(Exception):
    """The monitor has died, or does not answer."""


class Server:
    def __init__(self, key: Key) -> None:
        self._key = key
        self._lock = threading.RLock()
        self._control, self._far = Channel.pair()
        self._monitor: subprocess.Popen[bytes] | None = None
        self._root: Path | None = None
        self.stopped = False

    def start(self) -> None:
        """Return once the module is imported. Harmless if repeated."""
        with self._lock:
            if self._monitor or self.stopped:
                return
            try:
                self._launch(_plan(*self._key))
            except BaseException:
                self.stop()
                raise

    def _launch(self, plan: Plan) -> None:
        with workspace.anonymous_file() as log:
            with self._far:
                self._monitor = subprocess.Popen(
                    [sys.executable, "-B", "-P", "-Xutf8", "-c", _BOOTSTRAP, *code.search_path()],
                    stdin=self._far.fileno(),
                    stdout=log,
                    stderr=log,
                    cwd="/",
                    env=_ENVIRONMENT | {name: os.environ[name] for name in _INTERPRETER_NEEDS if name in os.environ},
                    start_new_session=True,  # so that a call can finish after Ctrl-C, and be cleared up after SIGKILL
                )
            try:
                self._control.send([os.getpid(), plan])
                answer = self.receive(self._control, _START_SECONDS)
            except (ServerGone, ConnectionError):
                log.seek(0)
                printed = log.read().decode(errors="replace").strip()[-2000:]
                reason = printed or f"the import must end within {_START_SECONDS} s"
                raise ConfigurationError(f"the sandbox for module {plan.module} did not start: {reason}") from None
        if "refusal" in answer:
            raise ConfigurationError(answer["refusal"])
        self._root = Path(answer["root"])

    def new_folder(self) -> Path:
        try:
            if self._root:
                return workspace.make(self._root)
        except FileNotFoundError:
            pass
        raise ServerGone

    def send(self, request: Request, channel: Channel, exchange: BinaryIO) -> None:
        with self._lock:
            if self.stopped:
                raise ServerGone
            try:
                self._control.send(request, [channel.fileno(), exchange.fileno()])
            except ConnectionError:
                raise ServerGone from None

    def receive(self, channel: Channel, seconds: float) -> Any:
        """The monitor's next message on `channel`. Once started, it is silent on the control channel until it dies."""
        deadline = time.monotonic() + seconds
        try:
            while not (ready := wait({channel.fileno(), self._control.fileno()}, 1)):
                if self.stopped or time.monotonic() > deadline:
                    break
            if channel.fileno() in ready:
                return channel.receive()
        except (ConnectionError, ValueError):  # the latter if another thread has closed the control channel
            pass
        raise ServerGone

    def stop(self) -> None:
        """End its processes and remove its folder. Harmless if repeated."""
        self._control.hang_up()  # before the lock, which a thread that waits for the start may hold
        with self._lock:
            self.stopped = True
            if self._monitor:
                wait_or_kill(self._monitor, 5)
            if self._root:
                workspace.remove(self._root)
            self._close()

    def disown(self) -> None:
        """In a forked process: let go of the parent's server, which must not live on for our sake."""
        self._close()
        if self._monitor:
            self._monitor.returncode = 0  # or Popen would warn of a child that is not ours

    def _close(self) -> None:
        self._control.close()
        self._far.close()


_servers: dict[Key, Server] = {}
_servers_lock = threading.Lock()


def server_for(declaration: Declaration) -> Server:
    key = _key(declaration)
    while True:
        with _servers_lock:
            if key not in _servers or _servers[key].stopped:
                _servers[key] = Server(key)
            server = _servers[key]
        server.start()
        if not server.stopped:
            return server


def try_each(declarations: Sequence[Declaration]) -> None:
    """Start a server for each module, and stop it again: one that is never called should hold no memory."""

    def attempt(key: Key) -> None:
        server = Server(key)
        server.start()
        server.stop()

    for declaration in declarations:
        signature_of(declaration.fn)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(attempt, sorted(set(map(_key, declarations)))))


def _key(declaration: Declaration) -> Key:
    return declaration.fn.__module__, declaration.reads


def _plan(name: str, reads: tuple[str, ...]) -> Plan:
    module = sys.modules.get(name)
    file = getattr(module, "__file__", None)
    if not module or not file or file.startswith("<"):
        raise ConfigurationError(f"the sandbox must import module {name}, which has no file: move the function to one")
    for path in reads:
        if not os.path.exists(path):
            raise ConfigurationError(f"a sandboxed function of module {name} has {path} in `reads`, which is missing")
    allow_missing = os.environ.get(ALLOW_MISSING, "").replace(",", " ").split()
    for guard in allow_missing:
        if guard not in GUARDS:
            raise ConfigurationError(
                f"{ALLOW_MISSING} takes {' and '.join(GUARDS)}, not {guard!r}{validation.suggestion(guard, GUARDS)}"
            )
    is_main = module is sys.modules.get("__main__")
    if is_main:  # under any other name, its `if __name__ == "__main__":` block stays idle
        name = module.__spec__.name if module.__spec__ else Path(file).stem
        name = "__script__" if name == "__main__" else name
    return Plan(
        name, os.path.abspath(file), is_main, reads, code.loaded_packages(), allow_missing, tempfile.gettempdir()
    )


@atexit.register
def stop_all() -> None:
    for server in list(_servers.values()):
        server.stop()


def _start_afresh() -> None:
    global _servers_lock
    _servers_lock = threading.Lock()
    while _servers:
        _servers.popitem()[1].disown()


os.register_at_fork(after_in_child=_start_afresh)
