"""Runs one Python adapter for the driver: shim.py MODULE COMMAND [NUMBER]... Keep in step with shim.mjs."""

import asyncio
import importlib
import importlib.metadata
import importlib.util
import json
import math
import os
import platform
import sys
import time
import traceback

from protocol import SHAPE, URL, hear, microseconds, say

JOBS_PER_CALL = 1_000
BYTES_PER_CALL = 8_000_000
WARM_UP_JOBS = 20
JOBS_PER_SAMPLE = 20


def wait_for_go():
    say(ready=True)
    if hear() != "go":
        os._exit(0)


class Producer:
    """The ways to enqueue. Each stops at `n` jobs, or when its seconds are over."""

    def __init__(self, one, many, padding):
        self.one, self.many, self.pad = one, many, "x" * padding
        self.count = 0
        self.start = time.monotonic()

    def payloads(self, n):
        first, self.count = self.count, self.count + n
        return [{"i": i, "t": 0, "pad": self.pad} for i in range(first, self.count)]

    async def bulk(self, n, seconds):
        per_call = min(JOBS_PER_CALL, BYTES_PER_CALL // (len(self.pad) + 1))
        while self.count < n and time.monotonic() < self.start + seconds:
            await self.many(self.payloads(min(per_call, n - self.count)))

    async def single(self, n, seconds):
        while self.count < n and time.monotonic() < self.start + seconds:
            await self.one(*self.payloads(1))

    async def sampled(self, n, seconds):
        while self.count < n and time.monotonic() < self.start + seconds:
            [payload] = self.payloads(1)
            await self.one(payload if payload["i"] % JOBS_PER_SAMPLE else payload | {"t": microseconds()})

    async def paced(self, n, seconds_apart):
        while self.count < n:
            await asyncio.sleep(self.start + self.count * seconds_apart - time.monotonic())
            await self.one(self.payloads(1)[0] | {"t": microseconds()})

    async def on_demand(self, per_call, _):
        while hear() == "more":
            await self.many(self.payloads(per_call))


async def produce(peer, mode, padding, n, seconds):
    producer = Producer(*await peer.producer(URL), padding)
    enqueue = getattr(producer, mode)
    if mode in ("bulk", "single", "sampled"):  # some peers connect and prepare statements at first use
        await (producer.bulk if mode == "bulk" else producer.single)(min(n, WARM_UP_JOBS), math.inf)
    wait_for_go()
    untimed, producer.start = producer.count, time.monotonic()
    await enqueue(n, seconds)
    say(result={"n": producer.count, "untimed": untimed, "start": producer.start, "end": time.monotonic()})


async def obey(peer, command, numbers):
    match command:
        case "meta":
            version, runtime = importlib.metadata.version(peer.META["package"]), f"Python {platform.python_version()}"
            say(meta=peer.META | {"settings": peer.SETTINGS, "version": version, "runtime": runtime})
        case "install" | "crowd" | "stats":
            wait_for_go()
            say(result=await getattr(peer, command)(URL, *numbers))
        case "work":
            wait_for_go()
            await peer.work(URL)
        case mode:
            await produce(peer, mode, *numbers)
    await asyncio.Event().wait()  # the driver ends this process


def main(module, command, *numbers):
    peer = importlib.import_module(module)
    if command == "work" and hasattr(peer, "worker_command") and not SHAPE.fleet:
        argv = peer.worker_command()
        os.execv(argv[0], argv)  # nothing of the shim is left to count as the worker's
    loop = importlib.import_module("uvloop") if importlib.util.find_spec("uvloop") else asyncio
    try:
        loop.run(obey(peer, command, [json.loads(number) for number in numbers]))
    except BaseException:
        traceback.print_exc()
        os._exit(1)  # do not wait for the peer's threads


if __name__ == "__main__":
    main(*sys.argv[1:])
