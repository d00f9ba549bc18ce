"""A database that is reached through a test's open transaction, so that all its jobs go with the test's rollback."""

from contextlib import AbstractContextManager
from typing import Protocol

from surefoot._db.address import Address
from surefoot._db.database import Database
from surefoot._db.pool import AsyncPool, BlockingPool, Pool
from surefoot._db.session import Parameter, Row, Session


class OuterTransaction(Session, Protocol):
    @property
    def is_open(self) -> bool: ...

    def lent(self) -> AbstractContextManager[None]:
        """Around the running of jobs."""


class SharedDatabase(Database):
    """Between such tests it is an ordinary one."""

    def __init__(self, address: Address, transaction: OuterTransaction) -> None:
        pools = _Blocking(address.conninfo), _Awaited(address.conninfo)
        for pool in pools:
            pool.transaction = transaction
        super().__init__(address, pools)
        self.transaction = transaction


def open_transaction(database: Database) -> OuterTransaction | None:
    return database.transaction if isinstance(database, SharedDatabase) and database.transaction.is_open else None


class _Sharing(Pool):
    transaction: OuterTransaction

    async def _fetch(self, sql: str, parameters: tuple[Parameter, ...]) -> list[Row]:
        if self.transaction.is_open:
            return await self.transaction.fetch(sql, *parameters)
        return await super()._fetch(sql, parameters)


class _Blocking(_Sharing, BlockingPool):
    pass


class _Awaited(_Sharing, AsyncPool):
    pass
