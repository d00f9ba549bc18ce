"""Reports that the database refuses for what they hold: finding them in a batch, and what to store in their place."""

import logging
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

import psycopg

from surefoot._common import logs
from surefoot._db import runs
from surefoot._db.runs import Report
from surefoot._db.session import Session
from surefoot._worker.protocol import SUCCEEDED
from surefoot.errors import ConfigurationError, DatabaseUnavailable, SchemaError

T = TypeVar("T")

log = logging.getLogger("surefoot")

_PAST_A_LIMIT = "54"  # a class of SQLSTATE, as for JSON that is nested too deeply
_TIMED_OUT = "57014"
_NEED_NO_DETAIL = frozenset({"error", "killer", "interrupted", "bystander"})


def is_refusal(error: Exception) -> bool:
    """Whether the same call would fail again because of its content, and not of an outage, a role or the schema."""
    if isinstance(error, ConfigurationError):
        return _sqlstate(error).startswith(_PAST_A_LIMIT)
    return not isinstance(error, DatabaseUnavailable | SchemaError)


async def narrow(
    batch: list[T], store: Callable[[list[T]], Awaitable[None]], on_refused: Callable[[T, Exception], None]
) -> None:
    """Store a batch, in halves where it is refused. Each item, in order, is stored or passed to `on_refused`.

    Any other error is raised, so `store` must itself take note of what it has stored.
    """
    try:
        if batch:
            await store(batch)
        return
    except Exception as error:
        if len(batch) == 1 and is_refusal(error):
            on_refused(batch[0], error)
            return
        if len(batch) == 1 or not (is_refusal(error) or _sqlstate(error) == _TIMED_OUT):
            raise
    await narrow(batch[: len(batch) // 2], store, on_refused)
    await narrow(batch[len(batch) // 2 :], store, on_refused)


async def refusal_of(call: Awaitable[object]) -> Exception | None:
    try:
        await call
    except Exception as error:
        if not is_refusal(error):
            raise
        return error
    return None


async def settle_somehow(session: Session, reports: list[Report]) -> None:
    """For runs of which nothing is known, so that one whose report is refused ends in doubt, if it can end at all."""

    async def store(batch: list[Report]) -> None:
        await runs.settle(session, batch)

    refused: list[Report] = []
    await narrow(reports, store, lambda report, error: refused.append(report | _detail(report["ending"], error)))
    for report in refused:
        if await refusal_of(store([report | Report(ending="uncertain")])):
            log.error("the database refuses any end of job %s: trying on", report["id"])


def substitutes(ending: str, guarantee: str, error: Exception) -> Iterator[tuple[str, Report]]:
    """Endings and details for a run whose report was refused, the most faithful first. They hold nothing of the job."""
    detail = _detail(ending, error)
    if ending in _NEED_NO_DETAIL:
        yield ending, detail
    # An at-most-once effect may have happened, and `failed` would invite a plain retry.
    in_doubt = ending in ("uncertain", "held") or (guarantee == "at_most_once" and ending != "failed")
    yield "uncertain" if in_doubt else "failed", detail


def _detail(ending: str, error: Exception) -> Report:
    code, what = ("bad_result", "result") if ending == SUCCEEDED else ("bad_report", f"report ({ending})")
    cause = type(error).__qualname__ if _sqlstate(error) == "" else logs.trouble(_cause(error))
    return {"code": code, "error": f"the database refused to store this run's {what} with {cause}: see its log"}


def _cause(error: Exception) -> BaseException:
    """The driver's error, which the pool may have put in surefoot's words."""
    return error if isinstance(error, psycopg.Error) else error.__context__ or error


def _sqlstate(error: Exception) -> str:
    return getattr(_cause(error), "sqlstate", None) or ""
