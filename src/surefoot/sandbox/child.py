"""The process of one call."""

import asyncio
import inspect
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from surefoot._common.channel import Channel
from surefoot.sandbox import arguments, function, results, workspace
from surefoot.sandbox.guards import Confinement
from surefoot.sandbox.messages import Order


def main(orders: int, confinement: Confinement, find: Callable[[str], Callable[..., Any]]) -> None:
    """Wait for one order. Read its arguments from the file that comes with it, and leave the outcome in their place."""
    confinement.isolate()
    function.role = "child"
    with Channel(orders) as monitor:
        fields, [exchange] = monitor.receive_with_descriptors()
    order = Order(*fields)
    confinement.narrow(order)
    tempfile.tempdir = str(Path(order.folder, workspace.TEMPORARY))
    os.putenv("TMPDIR", tempfile.tempdir)  # for native libraries
    os.chdir(tempfile.tempdir)
    with open(exchange, "r+b") as stream:
        try:
            try:
                args, kwargs = arguments.read(stream)
            finally:
                stream.seek(0)
                stream.truncate()
            fn = find(order.function)
            value = fn(*args, **kwargs)
            if inspect.iscoroutine(value):
                value = asyncio.run(value)
            results.write_value(stream, fn, value, order.max_result)
        except BaseException as error:  # a Rust panic is not an Exception
            results.write_error(stream, error)
    with suppress(Exception):
        sys.stdout.flush()
