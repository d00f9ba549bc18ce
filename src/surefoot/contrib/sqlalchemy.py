"""SQLAlchemy sessions on the transaction of a transactional task.

They run on `ctx.conn`, whatever driver the application's own engine has, and inside savepoints, so that a session's
`commit()` and `rollback()` mean what they always do while only the worker ends the real transaction.
"""

import contextlib
from collections.abc import AsyncIterator, Callable, Iterator
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar, overload

from sqlalchemy import Engine, NullPool, create_engine
from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession, async_sessionmaker, create_async_engine
from sqlalchemy.orm import Session, sessionmaker

from surefoot._run.context import AsyncContext, Context
from surefoot.errors import InvalidInput

__all__ = ["job_session"]

S = TypeVar("S", bound=Session)
A = TypeVar("A", bound=AsyncSession)

# psycopg would look up hstore on the real connection, which it cannot find behind a loan.
_ENGINE_OPTIONS: dict[str, Any] = {"poolclass": NullPool, "use_native_hstore": False}
_loan: ContextVar["_Loan"] = ContextVar("loan")  # how an engine's creator, which takes no argument, gets it


@overload
def job_session(ctx: Context) -> contextlib.AbstractContextManager[Session]: ...
@overload
def job_session(ctx: Context, factory: Callable[..., S]) -> contextlib.AbstractContextManager[S]: ...
@overload
def job_session(ctx: AsyncContext) -> contextlib.AbstractAsyncContextManager[AsyncSession]: ...
@overload
def job_session(ctx: AsyncContext, factory: Callable[..., A]) -> contextlib.AbstractAsyncContextManager[A]: ...
def job_session(ctx: Context | AsyncContext, factory: Callable[..., Any] | None = None) -> Any:
    """A session whose writes commit together with the job: for `with`, or in an async task for `async with`.

    Leaving the block flushes. `factory` is your `sessionmaker`, if its class, events and settings should apply.
    """
    if isinstance(factory, sessionmaker if isinstance(ctx, AsyncContext) else async_sessionmaker):
        raise InvalidInput("a sync task needs a sessionmaker, and an async task an async_sessionmaker: or pass neither")
    if isinstance(ctx, AsyncContext):
        return _async_session(_AsyncLoan(ctx.conn), factory or AsyncSession)
    return _session(_Loan(ctx.conn), factory or Session)


@contextlib.contextmanager
def _session(loan: "_Loan", factory: Callable[..., Any]) -> Iterator[Session]:
    with loan.offered():
        connection = _engine().connect()
    with connection:
        connection.begin()
        with loan.with_task(), _make(factory, connection) as session:
            yield session
            session.expire_on_commit = False  # so that its objects can still be read after the block
            session.commit()


@contextlib.asynccontextmanager
async def _async_session(loan: "_Loan", factory: Callable[..., Any]) -> AsyncIterator[AsyncSession]:
    with loan.offered():
        connection = await _async_engine().connect()
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(connection.close)
        await connection.begin()
        stack.enter_context(loan.with_task())
        session = await stack.enter_async_context(_make(factory, connection))
        yield session
        session.sync_session.expire_on_commit = False
        await session.commit()


def _make(factory: Callable[..., Any], connection: Any) -> Any:
    session = factory(bind=connection, binds={}, join_transaction_mode="create_savepoint")
    if session.get_bind() is not getattr(connection, "sync_connection", connection):
        raise InvalidInput(
            f"{type(session).__name__} chooses its own connections, so its writes would not commit with the job: "
            "call job_session(ctx) without this factory"
        )
    return session


@cache
def _engine() -> Engine:
    return create_engine("postgresql+psycopg://", creator=lambda: _loan.get(), **_ENGINE_OPTIONS)


@cache
def _async_engine() -> AsyncEngine:
    async def creator() -> _Loan:
        return _loan.get()

    return create_async_engine("postgresql+psycopg://", async_creator=creator, **_ENGINE_OPTIONS)


class _Loan:
    """`ctx.conn` as an engine sees it. The engine may roll back and close as it tidies up; the task may not."""

    __slots__ = ("_conn", "_is_with_task")

    def __init__(self, conn: Any) -> None:
        self._conn = conn
        self._is_with_task = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._conn, name)

    @contextlib.contextmanager
    def offered(self) -> Iterator[None]:
        token = _loan.set(self)
        try:
            yield
        finally:
            _loan.reset(token)

    @contextlib.contextmanager
    def with_task(self) -> Iterator[None]:
        self._is_with_task = True
        try:
            yield
        finally:
            self._is_with_task = False

    def add_notice_handler(self, handler: object) -> None:
        """The connection outlives the loan, and would gather one for each job."""

    def rollback(self) -> Any:
        if self._is_with_task:
            self._conn.rollback()  # which refuses

    def close(self) -> Any:
        pass


class _AsyncLoan(_Loan):
    __slots__ = ()

    async def rollback(self) -> None:
        super().rollback()

    async def close(self) -> None:
        pass
