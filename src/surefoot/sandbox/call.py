"""One call, as its caller sees it."""

import asyncio
import contextvars
import inspect
import signal
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO

from surefoot._common import interruptible
from surefoot._common.channel import Channel
from surefoot.sandbox import arguments, results, workspace
from surefoot.sandbox.declaration import Declaration
from surefoot.sandbox.errors import breach
from surefoot.sandbox.messages import Exit, Request
from surefoot.sandbox.server import Server, ServerGone, server_for

_GRACE_SECONDS = 30  # how long past a deadline the monitor may stay silent before it counts as stuck


class Call:
    def __init__(self, declaration: Declaration) -> None:
        self._declaration = declaration
        self._lock = threading.Lock()
        self._cancelled = False
        self._channel: Channel | None = None

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        bound = arguments.signature_of(self._declaration.fn).validate(args, kwargs)
        for _ in range(2):  # a server may have been killed while it was idle
            server = server_for(self._declaration)
            try:
                return self._run_on(server, bound)
            except ServerGone:
                server.stop()
        raise breach("crashed", f"the server for {self._declaration.name} keeps dying: is the machine out of memory?")

    async def arun(self, /, *args: Any, **kwargs: Any) -> Any:
        # A thread of its own, since calls that wait for 30 s would use up the loop's shared pool.
        thread = ThreadPoolExecutor(1, "surefoot-sandbox")
        context = contextvars.copy_context()
        outcome = asyncio.wrap_future(thread.submit(lambda: context.run(self.run, *args, **kwargs)))
        thread.shutdown(wait=False)
        try:
            return await asyncio.shield(outcome)
        except asyncio.CancelledError:
            try:
                if self._cancel():
                    await asyncio.wait([outcome])
            finally:
                if not outcome.cancel() and not outcome.cancelled():
                    outcome.exception()  # nobody wants it, and asyncio would log that
            raise

    def _cancel(self) -> bool:
        """Have the process killed, or never started. True if there is one to wait for."""
        with self._lock:
            self._cancelled = True
            if self._channel:
                self._channel.hang_up()
            return self._channel is not None

    def _run_on(self, server: Server, bound: inspect.BoundArguments) -> Any:
        folder = server.new_folder()
        try:
            with workspace.anonymous_file() as exchange:
                originals = arguments.write(bound, exchange, folder / workspace.INPUTS)
                self._check_exit(self._execute(server, folder, exchange))
                with open(exchange.fileno(), "rb", closefd=False) as outcome:  # the child moved the shared offset
                    return results.read(outcome, self._declaration, folder, originals)
        finally:
            workspace.remove(folder)

    def _execute(self, server: Server, folder: Path, exchange: BinaryIO) -> Exit:
        fn, timeout, memory, max_result, _ = self._declaration
        channel, far = Channel.pair()
        with channel, far:
            try:
                with self._lock:
                    if self._cancelled:
                        raise CancelledError
                    self._channel = channel
                server.send(Request(fn.__qualname__, str(folder), timeout, memory, max_result), far, exchange)
                server.receive(channel, _GRACE_SECONDS)  # it has started
                try:
                    return Exit(*interruptible.call(server.receive, [channel, timeout + _GRACE_SECONDS]))
                except ServerGone:
                    server.stop()
                    raise breach("crashed", f"the server for {self._declaration.name} was killed") from None
            finally:
                with self._lock:
                    channel.hang_up()  # after an interrupt, this is what ends the process
                    self._channel = None

    def _check_exit(self, ended: Exit) -> None:
        name, timeout = self._declaration.name, self._declaration.timeout
        if ended.exceeded == "timeout":
            error = breach("timeout", f"{name} ran for more than {timeout:g} s: if the input is sound, raise `timeout`")
        elif ended.exceeded == "memory":
            error = results.out_of_memory(self._declaration)
        elif ended.exceeded == "threads":
            error = breach("crashed", f"{name} started too many threads")
        elif ended.exit_code < 0:
            error = breach(
                "crashed", f"{name} died of signal {-ended.exit_code} ({signal.strsignal(-ended.exit_code)})"
            )
        elif ended.exit_code > 0:
            error = breach("crashed", f"{name} exited with status {ended.exit_code}")
        else:
            return
        if ended.output:
            error.add_note(f"The last that it printed:\n{results.printable(ended.output)}")
        raise error
