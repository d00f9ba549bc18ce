"""The same tasks twice: `sealed.NAME` is encrypted, and `plain.NAME` is not."""

import os
from types import SimpleNamespace

import surefoot
from tests.support import effects

app = surefoot.App()
PLACES = [
    *("argument", "step", "signal", "child", "child_result", "progress", "result", "error", "failure", "verdict"),
    *("once", "committed", "tick", "caught"),
]


def secret(prefix, place):
    """Twice, since the head of a page of WAL may split one."""
    return f"{prefix}.{place}.{os.environ.get('TEST_MARKER', '')} " * 2


def declare(prefix, **options):
    def task(**more):
        return lambda fn: app.task(f"{prefix}.{fn.__name__}", **options, **more)(fn)

    @task()
    async def echo(ctx, text: str) -> str:
        effects.record("echo", attempt=ctx.attempt)
        return text

    @task()
    async def child(ctx, text: str) -> str:
        assert text == secret(prefix, "child")
        return secret(prefix, "child_result")

    def refuse():
        raise ValueError(secret(prefix, "caught"))

    @task()
    def pipeline(ctx, text: str) -> list[str]:
        ctx.progress(1, 2, secret(prefix, "progress"))
        step = ctx.step("step", secret, prefix, "step")
        try:
            ctx.step("caught", refuse)
        except ValueError as error:
            caught = str(error)
        assert caught == secret(prefix, "caught")
        signal = ctx.wait_for("signal", type=str)
        [result] = ctx.gather("children", [child.job(secret(prefix, "child"))])
        return [text, step, signal, result, secret(prefix, "result")]

    @task()
    def alarm(ctx, job_id: str) -> str:
        return job_id

    @task(retry=surefoot.Retry(attempts=2, delay=0), on_failure=alarm)
    def failing(ctx) -> None:
        if ctx.attempt == 1:
            raise RuntimeError(secret(prefix, "error"))
        raise surefoot.Fail("refused", secret(prefix, "failure"))

    @task(guarantee="at_most_once", isolated=False)
    def doubtful(ctx) -> str:
        raise surefoot.Uncertain("unknown")

    @task()
    def paying(ctx) -> str:
        return ctx.once("pay", pay)

    @task(guarantee="transactional")
    def committing(ctx) -> str:
        return secret(prefix, "committed")

    @task()
    def listening(ctx) -> str:
        return ctx.wait_for("signal", type=str)

    app.cron(prefix, "0 0 29 2 *", echo.job(secret(prefix, "tick")))
    return SimpleNamespace(**locals())


def pay() -> str:
    raise ConnectionError


sealed = declare("sealed", encrypted=True)
plain = declare("plain")
