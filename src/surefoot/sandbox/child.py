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
from surefoot.sandbox.messages import Request


def main(requests: int, confinement: Confinement, find: Callable[[str], Callable[..., Any]]) -> None:
    """Wait for one request. Read its arguments from the file that comes with it, and write the outcome over them."""
    confinement.isolate()
    function.role = "child"
    with Channel(requests) as monitor:
        fields, [exchange] = monitor.receive_with_descriptors()
    request = Request(*fields)
    confinement.narrow(request)
    tempfile.tempdir = str(Path(request.folder, workspace.TEMPORARY))
    os.putenv("TMPDIR", tempfile.tempdir)  # for native libraries
    os.chdir(tempfile.tempdir)
    with open(exchange, "r+b") as stream:
        try:
            try:
                args, kwargs = arguments.read(stream)
            finally:
                stream.seek(0)
                stream.truncate()
            fn = find(request.function)
            value = fn(*args, **kwargs)
            if inspect.iscoroutine(value):
                value = asyncio.run(value)
            results.write_value(stream, fn, value, request.max_result)
        except BaseException as error:  # a Rust panic is not an Exception
            results.write_error(stream, error)
    with suppress(Exception):
        sys.stdout.flush()
