"""An app whose jobs reach every state that the commands must explain."""

import time

import surefoot
from tests.support import effects, tasks

PATH = f"{__name__}:app"

app = surefoot.App()
scripted = tasks.declare("scripted", on=app)
risky = tasks.declare("risky", on=app, guarantee="at_most_once")
patient = tasks.declare("patient", on=app, retry=surefoot.Retry(delay=3600))
mail = tasks.declare("mail", on=app, queue="mail")
scarce = tasks.declare("scarce", on=app, limits=[surefoot.Limit("llm", concurrency=1)])
app.cron("new year", "0 0 1 1 *", scripted.job(), tz="Asia/Tokyo")


@app.task("review", retry=surefoot.Retry(attempts=1))
def review(ctx: surefoot.Context, scripts: list[str]) -> str:
    ctx.step("fetch", time.sleep, 0.05)
    ctx.gather("parts", [risky.job(script=script) for script in scripts])
    return ctx.wait_for("sign off", type=str)


@app.task("nap")
def nap(ctx: surefoot.Context) -> None:
    ctx.sleep("overnight", 8 * 3600)


@app.task("charge")
def charge(ctx: surefoot.Context) -> int:
    def call_bank() -> int:
        raise ConnectionError

    return ctx.once("bank", call_bank) + 1


@app.task("count")
def count(ctx: surefoot.Context, message: str) -> None:
    ctx.progress(1, 4, message)
    effects.pass_gate()
    ctx.progress(4, 4, message)


@app.task("shout", retry=surefoot.Retry(attempts=2, delay=0))
def shout(ctx: surefoot.Context, text: str) -> None:
    ctx.progress(1, 2, text)
    raise ValueError(f"{text} in run {ctx.attempt}")
