"""Notifications. They only make the worker quicker: everything they announce is also found by polling."""

import asyncio
from collections.abc import Callable, Mapping

import psycopg

from surefoot.db.link import AsyncLink
from surefoot.db.pool import unavailable

_PING_EVERY = 3.0  # and as long again for the answer, so a silent connection is replaced within 6 s


class Listener:
    def __init__(
        self, conninfo: str, handlers: Mapping[str, Callable[[str], None]], on_deaf: Callable[[bool], None]
    ) -> None:
        self._conninfo = conninfo
        self._handlers = handlers
        self._on_deaf = on_deaf
        self._link: AsyncLink | None = None

    async def listen(self) -> None:
        try:
            link = self._link = await AsyncLink.connect(self._conninfo)
            try:
                await self._listen_on(link)
            finally:
                self._on_deaf(True)
                link.close()
        except psycopg.Error as error:
            raise unavailable(error) from None
        await asyncio.Event().wait()  # a pooler cannot listen, now or later

    def sever(self) -> None:
        if self._link:
            self._link.sever()

    async def _listen_on(self, link: AsyncLink) -> None:
        loop = asyncio.get_running_loop()
        link.conn.add_notify_handler(self._dispatch)
        first = True
        while True:
            watchdog = loop.call_later(_PING_EVERY, link.sever)
            try:
                if first:
                    await link.inspect()
                    if link.pooled:
                        return
                await link.script("listen surefoot")
            finally:
                watchdog.cancel()
            if first:
                first = False
                self._on_deaf(False)
                for catch_up in self._handlers.values():
                    catch_up("")
            await self._receive(link, _PING_EVERY)

    async def _receive(self, link: AsyncLink, seconds: float) -> None:
        """`conn.notifies()` would wake ten times a second to do this."""
        loop, pgconn = asyncio.get_running_loop(), link.conn.pgconn
        broken: asyncio.Future[None] = loop.create_future()

        def read() -> None:
            try:
                pgconn.consume_input()
            except psycopg.Error as error:
                loop.remove_reader(descriptor)
                broken.set_exception(error)
            while notification := pgconn.notifies():
                self._announce(notification.extra.decode(errors="replace"))

        descriptor = pgconn.socket
        loop.add_reader(descriptor, read)
        try:
            await asyncio.wait([broken], timeout=seconds)
        finally:
            if not broken.done():
                loop.remove_reader(descriptor)
        if broken.done():
            broken.result()

    def _dispatch(self, notification: psycopg.Notify) -> None:
        self._announce(notification.payload)

    def _announce(self, payload: str) -> None:
        topic, _, detail = payload.partition(" ")
        if handler := self._handlers.get(topic):
            handler(detail)
