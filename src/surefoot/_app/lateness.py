"""Telling code that declares an app from code that serves a request, which no worker ever runs."""

import asyncio
import sys
import threading
from types import FrameType


def is_serving(declaring_thread: int) -> bool:
    """Whether the caller handles a WSGI or ASGI request, or works in another thread, and is not being imported."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_code.co_name == "<module>":
            return False
        if _handles_request(frame):
            return True
        frame = frame.f_back
    # A lifespan may declare schedules and then start a worker, on any thread's loop.
    return threading.get_ident() != declaring_thread and asyncio._get_running_loop() is None


def _handles_request(frame: FrameType) -> bool:
    for name, field in ("environ", "REQUEST_METHOD"), ("scope", "headers"):
        if name in frame.f_code.co_varnames and isinstance(value := frame.f_locals.get(name), dict) and field in value:
            return True
    return False
