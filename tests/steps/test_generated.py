"""Generated concurrent pipelines end the same with a crash or a suspension after every durable call as with none.

A pipeline is a series of stages, each with branches that run side by side. Its result is all that it saw, in order. So
that there is one right result, each stage has a script, and a call can end only once the one before it there was seen.
"""

import asyncio
import concurrent.futures
import random
import time
from dataclasses import dataclass, field

import pytest

import surefoot
from surefoot._db.session import blocking

CALLS = ["step", "step", "once", "nested", "raises", "wait_for"]
JOINS = ["gather", "group", "as_completed", "first"]


@dataclass
class Stage:
    join: str
    branches: list[list[str]]
    script: list[str]  # the calls that end. With "first", the others are cancelled


def generate(rng, number, threads):
    join = "as_completed" if threads else rng.choice(JOINS)
    calls = [call for call in CALLS if call != "once"] if join == "first" else CALLS  # cancelling one leaves a doubt
    branches = [
        [f"{rng.choice(calls)} {number}.{branch}.{turn}" for turn in range(rng.randint(1, 2))]
        for branch in range(rng.randint(2, 3))
    ]
    left, script = [list(branch) for branch in branches], []
    while all(left) if join == "first" else any(left):
        script.append(rng.choice([branch for branch in left if branch]).pop(0))
    return Stage(join, branches, script)


@dataclass
class World:
    stages: list[Stage]
    gated: bool  # whether the job must wait for a signal before each call
    seen: set[str] = field(default_factory=set)
    effects: list[str] = field(default_factory=list)

    @property
    def script(self):
        return [call for stage in self.stages for call in stage.script]

    def may_end(self, call):
        return call in self.script and self.seen.issuperset(self.script[: self.script.index(call)])


class Pipeline:
    def __init__(self, ctx, world, handle):
        self.ctx, self.world, self.handle, self.trace = ctx, world, handle, []
        self.is_async = isinstance(ctx, surefoot.AsyncContext)

    async def ended(self, value):
        return await value if self.is_async else value

    def function(self, coroutine_function):
        return coroutine_function if self.is_async else lambda *args: blocking(coroutine_function(*args))

    async def its_time(self, call):
        while not self.world.may_end(call):
            if self.ctx._run.stopped:  # a simulated crash cannot end a thread
                raise InterruptedError
            await self.ended((asyncio.sleep if self.is_async else time.sleep)(0.001))

    async def work(self, call):
        await self.its_time(call)
        if call.startswith("raises"):
            raise ConnectionError
        if call.startswith("nested"):
            return await self.ended(self.ctx.step(f"inner {call}", str, call))
        self.world.effects.append(call)
        return call

    async def branch(self, calls):
        ctx = self.ctx
        for call in calls:
            if self.world.gated:
                await self.ended(ctx.wait_for(f"gate {call}"))
            if call.startswith(("once", "wait_for")):  # a crash beside an open `once` would leave a doubt
                await self.its_time(call)
            try:
                if call.startswith("wait_for"):
                    self.handle.signal(call, call)
                    value = await self.ended(ctx.wait_for(call))
                else:
                    how = ctx.once if call.startswith("once") else ctx.step
                    value = await self.ended(how(call, self.function(self.work), call))
            except ConnectionError:
                value = f"caught {call}"
            self.trace.append(value)
            self.world.seen.add(call)
        return calls[-1]

    async def on_the_loop(self, stage):
        if stage.join == "group":
            async with asyncio.TaskGroup() as group:
                return len([group.create_task(self.branch(calls)) for calls in stage.branches])
        tasks = [asyncio.create_task(self.branch(calls)) for calls in stage.branches]
        if stage.join == "gather":
            return await asyncio.gather(*tasks)
        if stage.join == "as_completed":
            return [await task for task in asyncio.as_completed(tasks)]
        done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in pending:
            task.cancel()
        return [task.result() for task in done]

    def in_threads(self, stage):
        with concurrent.futures.ThreadPoolExecutor(len(stage.branches)) as pool:
            futures = [pool.submit(blocking, self.branch(calls)) for calls in stage.branches]
            return [future.result() for future in concurrent.futures.as_completed(futures)]

    async def run(self):
        joins = []
        for stage in self.world.stages:
            joins.append(await self.on_the_loop(stage) if self.is_async else self.in_threads(stage))
        return self.trace, joins


@pytest.mark.parametrize(("threads", "seeds"), [(False, range(8)), (True, range(3))])
def test_a_pipeline_ends_as_its_uninterrupted_run_did(app, queue, threads, seeds):
    worlds = {}

    def pipeline(ctx):
        return Pipeline(ctx, worlds[ctx.id], app.get(ctx.id)).run()

    async def on_the_loop(ctx):
        return await pipeline(ctx)

    function = (lambda ctx: blocking(pipeline(ctx))) if threads else on_the_loop
    task = app.task("pipeline", retry=surefoot.Retry(attempts=100, delay=0))(function)

    def run(stages, trouble):
        handle, world = task.enqueue(), World(stages, gated=trouble == "suspensions")
        worlds[handle.id] = world
        for call in world.script:
            if trouble == "crashes" and not call.startswith("raises"):
                queue.crash(task, after=call)
                assert queue.drain(raise_errors=True)[-1].crashed
            elif trouble == "suspensions":
                assert queue.drain(raise_errors=True)[-1].job.state == "waiting"
                handle.signal(f"gate {call}")
        queue.drain(raise_errors=True)
        return handle.result(0), world.effects

    for seed in seeds:
        rng = random.Random(seed)
        stages = [generate(rng, number, threads) for number in range(2)]
        uninterrupted = run(stages, None)
        assert run(stages, "crashes") == uninterrupted, stages
        assert run(stages, "suspensions") == uninterrupted, stages
