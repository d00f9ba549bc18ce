"""OpenTelemetry spans for enqueues and runs, named by its conventions for messaging.

Nothing here imports OpenTelemetry before the application has, and nothing that goes wrong in it reaches a job. Spans
hold what logs hold: ids, kinds, codes and exception types.
"""

import atexit
import functools
import logging
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING

from surefoot._common import logs
from surefoot.errors import Fail, Retryable, Snooze, Uncertain

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

log = logging.getLogger("surefoot")

_MOST_UNENDED = 10_000
_TIME_TO_FLUSH = 1.0

_tracer: "Tracer | None" = None
_has_warned = False


def is_on() -> bool:
    """Whether the application has set a tracer provider."""
    return _tracer is not None or ("opentelemetry.trace" in sys.modules and _find_tracer())


def enqueueing(kinds: Sequence[str]) -> AbstractContextManager[str | None]:
    """A producer span around enqueueing one job for each of these. Yields the `traceparent` to store with them."""
    return _enqueueing(kinds) if is_on() else nullcontext()


def _find_tracer() -> bool:
    global _tracer
    with _harmless():
        from opentelemetry import trace

        provider = trace.get_tracer_provider()
        if not isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
            _tracer = provider.get_tracer("surefoot")  # a provider is set once and for all
    return _tracer is not None


@contextmanager
def _enqueueing(kinds: Sequence[str]) -> Iterator[str | None]:
    from opentelemetry import trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    assert _tracer is not None
    span: Span = trace.INVALID_SPAN
    headers: dict[str, str] = {}
    with _harmless():
        kind = kinds[0] if len(set(kinds)) == 1 else None
        batch = {"messaging.batch.message_count": len(kinds)} if len(kinds) > 1 else {}
        name, attributes = _describe("enqueue", "send", kind, batch)
        span = _tracer.start_span(name, kind=trace.SpanKind.PRODUCER, attributes=attributes)
        TraceContextTextMapPropagator().inject(headers, trace.set_span_in_context(span))
    try:
        with _current(span, is_failure=lambda _: True):
            yield headers.get("traceparent")
    finally:
        with _harmless():
            span.end()


@contextmanager
def running(kind: str, job_id: str, attempt: int, parent: str | None, waits: Callable[[], bool]) -> Iterator[None]:
    """A consumer span around a run, for when tracing is on. The task's exception must pass through it."""
    from opentelemetry import trace
    from opentelemetry.context import Context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    def is_failure(error: BaseException) -> bool:
        return not (isinstance(error, Snooze) or waits())

    assert _tracer is not None
    span: Span = trace.INVALID_SPAN
    with _harmless():
        enqueue = TraceContextTextMapPropagator().extract({"traceparent": parent or ""})
        origin = trace.get_current_span(enqueue).get_span_context()
        job: dict[str, str | int] = {"messaging.message.id": job_id, "surefoot.attempt": attempt}
        name, attributes = _describe("run", "process", kind, job)
        links = [trace.Link(origin)] if origin.is_valid else []
        span = _tracer.start_span(name, Context(), trace.SpanKind.CONSUMER, attributes, links)
    try:
        with _current(span, is_failure):
            yield
    finally:
        with _harmless():
            _ender(os.getpid()).end(span)


def _describe(
    operation: str, operation_type: str, kind: str | None, more: Mapping[str, str | int]
) -> tuple[str, dict[str, str | int]]:
    """A span's name and attributes. The destination is the kind, since a producer may not know the queue."""
    attributes = {
        "messaging.system": "surefoot",
        "messaging.operation.name": operation,
        "messaging.operation.type": operation_type,
        **more,
    }
    if kind is None:
        return operation, attributes
    return f"{operation} {kind}", attributes | {"messaging.destination.name": kind}


@contextmanager
def _current(span: "Span", is_failure: Callable[[BaseException], bool]) -> Iterator[None]:
    from opentelemetry import trace

    with trace.use_span(span, record_exception=False, set_status_on_exception=False):  # both would copy the message
        try:
            yield
        except BaseException as error:
            with _harmless():
                if is_failure(error):
                    span.set_status(trace.StatusCode.ERROR)
                    span.set_attribute("error.type", type(error).__qualname__)
                    if isinstance(error, Fail | Retryable | Uncertain):
                        span.set_attribute("surefoot.error_code", error.code)
            raise


@contextmanager
def _harmless() -> Iterator[None]:
    """Around calls that reach the application's samplers, processors and exporters."""
    global _has_warned
    try:
        yield
    except Exception as error:
        if not _has_warned:
            _has_warned = True
            log.warning("tracing failed, so spans may be missing: %s", logs.origin(error))


class _Ender:
    """Ends runs' spans on a thread. A processor may export as a span ends, and no job should wait for a collector."""

    def __init__(self) -> None:
        self._calls: queue.Queue[Callable[[], None]] = queue.Queue(_MOST_UNENDED)
        threading.Thread(target=self._serve, name="surefoot-spans", daemon=True).start()
        atexit.register(self._flush)  # later than the provider's own, and so called before it

    def end(self, span: "Span") -> None:
        self._calls.put_nowait(functools.partial(span.end, time.time_ns()))

    def _serve(self) -> None:
        while True:
            call = self._calls.get()
            with _harmless():
                call()

    def _flush(self) -> None:
        flushed = threading.Event()
        with suppress(queue.Full):
            self._calls.put_nowait(flushed.set)
            flushed.wait(_TIME_TO_FLUSH)


@functools.cache
def _ender(pid: int) -> _Ender:
    """One for each process, since a thread does not survive a fork."""
    return _Ender()
