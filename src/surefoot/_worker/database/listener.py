"""Notifications. They only make the worker quicker: everything they announce is also found by polling."""

import asyncio
from collections.abc import Callable, Mapping

import psycopg

from surefoot._db.link import Link
from surefoot._db.pool import unavailable
from surefoot._worker.database.connections import WatchedPool


class Listener(WatchedPool):
    """One connection, which takes in notifications between its statements. It serves one caller at a time."""

    def __init__(
        self,
        conninfo: str,
        handlers: Mapping[str, Callable[[str], None]],
        on_broken: Callable[[], None],
        *,
        patience: float,
    ) -> None:
        super().__init__(conninfo, size=1, patience=patience)
        self.listens = False
        self.is_deaf = False  # behind a pooler
        self._handlers = handlers
        self._on_broken = on_broken
        self._resting: Link | None = None  # not among the idle ones, which another thread's pool may close
        self._descriptor = -1

    async def listen(self, wanted: bool) -> None:
        if self.is_deaf or wanted == self.listens:
            return
        link = await self.take()
        try:
            with self._watching(link):
                await link.script("listen surefoot" if wanted else "unlisten surefoot")
            self.listens = wanted and not link.pooled
        except psycopg.Error as error:
            raise unavailable(error) from None
        finally:
            self.give(link)
        if self.listens:
            for catch_up in self._handlers.values():
                catch_up("")

    async def take(self) -> Link:
        if link := self._stop_reading():
            return link
        self.listens = False
        link = await super().take()
        self.is_deaf = link.pooled
        link.conn.add_notify_handler(lambda notification: self._announce(notification.payload))
        return link

    def give(self, link: Link) -> None:
        if link.reusable:
            self._resting, self._descriptor = link, link.conn.pgconn.socket
            asyncio.get_running_loop().add_reader(self._descriptor, self._read, link)
        else:
            self.listens = False
            link.close()

    def sever(self) -> None:
        super().sever()
        self.listens = False
        if link := self._stop_reading():
            link.close()

    def _stop_reading(self) -> Link | None:
        link, self._resting = self._resting, None
        if link:
            asyncio.get_running_loop().remove_reader(self._descriptor)
        return link

    def _read(self, link: Link) -> None:
        """`conn.notifies()` would wake ten times a second to do this."""
        pgconn = link.conn.pgconn
        try:
            pgconn.consume_input()
        except psycopg.Error:
            self.sever()
            self._on_broken()
            return
        while notification := pgconn.notifies():
            self._announce(notification.extra.decode(errors="replace"))

    def _announce(self, payload: str) -> None:
        topic, _, detail = payload.partition(" ")
        if handler := self._handlers.get(topic):
            handler(detail)
