"""Readers, who follow streams while the jobs run, and go on after an outage from where they were."""

import asyncio
import concurrent.futures
import contextlib
import threading
import time

import surefoot
from tests.chaos.producers import UNREACHABLE
from tests.support.effects import record


class Readers:
    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        self._readings = []
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(_cancel_others(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def follow(self, handle):
        record("follow", job=str(handle.id))
        self._readings.append(asyncio.run_coroutine_threadsafe(_read(handle), self._loop))

    def finish(self, timeout):
        for reading in concurrent.futures.wait(self._readings, timeout).done:
            reading.result()


async def _read(handle):
    chunks, since = [], time.monotonic()
    with contextlib.suppress(surefoot.JobNotFound):  # after a restore
        while True:
            try:
                async for chunk in handle.astream("text", after=chunks[-1][0] if chunks else None):
                    chunks.append((chunk.position, chunk.value, chunk.discards))
                break
            except UNREACHABLE:
                await asyncio.sleep(0.2)
    record("read", job=str(handle.id), since=since, chunks=chunks)


async def _cancel_others():
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)
