"""An app as a user of 0.1 wrote it. It ran on 0.1 to fill the stored database, and runs on today's code unchanged."""

from uuid import UUID

import surefoot
from tests.support import effects

HOUR = 3600
# Made for these tests, and protects nothing.
KEYS = {
    "SUREFOOT_PUBLIC_KEY": "sfpub_d61528c6_97a60cf85af64e6955ba4c988b8b60355872bb3b9e4ade7f33f4dc021d2e2746",
    "SUREFOOT_PRIVATE_KEY": "sfsec_d61528c6_6b11acb5c4ea9178c56e8e49ecdd3bac4463b9dd268eb2de81d695719cd700b6",
}

app = surefoot.App()


def did(label: str) -> str:
    effects.record("did", label=label)
    return label


def declare(kind, **options):
    """A task that says what it did. If it is `slow`, it lasts until the gate is open."""

    @app.task(kind, **options)
    async def run(ctx, label: str, slow: bool = False) -> str:
        did(label)
        if slow:
            await effects.apass_gate()
        return label

    return run


echo = declare("echo")
bulk = declare("bulk")
mail = declare("mail", queue="mail", priority=5)
send = declare("send", guarantee="at_most_once")
discreet = declare("discreet", keep_content=0)
fleeting = declare("fleeting", keep=HOUR)
sealed = declare("sealed", encrypted=True)
narrow = declare("narrow", limits=[surefoot.Limit("narrow", concurrency=1, per_tenant=True)])
metered = declare("metered", limits=[surefoot.Limit("metered", rate="2/day")])

app.cron("hourly", "0 * * * *", echo.job("tick"), tz="Europe/Berlin")


@app.task("book", guarantee="transactional")
def book(ctx, label: str) -> str:
    ctx.conn.execute("insert into ledger values (%s)", [did(label)])
    effects.pass_gate()
    return label


@app.task("alert")
def alert(ctx, job_id: UUID) -> str:
    return str(job_id)


@app.task("refuse", on_failure=alert)
def refuse(ctx, label: str) -> str:
    if not effects.is_open():
        raise surefoot.Fail("refused", "not today")
    return did(label)


@app.task("flaky", retry=surefoot.Retry(attempts=2, delay=HOUR))
def flaky(ctx, label: str) -> str:
    raise ValueError(did(label))


@app.task("doubt", guarantee="at_most_once")
def doubt(ctx) -> str:
    raise surefoot.Uncertain("no_answer")


def charge(label: str, how: str) -> str:
    did(label)
    if how == "broken":
        raise ConnectionError
    if how == "slow":
        effects.pass_gate()
    return label


@app.task("pay")
def pay(ctx, label: str, how: str) -> list[str]:
    return [ctx.once("charge", charge, label, how), ctx.wait_for("receipt", type=str)]


@app.task("nap")
async def nap(ctx, label: str, seconds: float) -> str:
    await ctx.step("before", did, label)
    await ctx.sleep("nap", seconds)
    return label


def declare_pipeline(kind, **options):
    @app.task(kind, **options)
    def pipeline(ctx, label: str) -> list[str]:
        prepared = ctx.step("prepare", did, f"{label} prepared")
        ctx.progress(1, 2, "half way")
        parts = ctx.gather("parts", [echo.job(f"{label} part {n}") for n in (1, 2)])
        return [prepared, *parts, ctx.wait_for("vote", type=str), ctx.wait_for("vote", type=str)]

    return pipeline


pipeline = declare_pipeline("pipeline")
sealed_pipeline = declare_pipeline("sealed_pipeline", encrypted=True)


@app.task("parent")
async def parent(ctx) -> list[str]:
    return await ctx.gather("children", [echo.job("quick child"), echo.using(delay=HOUR).job("late child")])


@app.task("impatient")
async def impatient(ctx) -> str:
    try:
        return await ctx.wait_for("answer", type=str, timeout=HOUR)
    except surefoot.WaitTimeout:
        return "no answer"


@app.task("read")
def read(ctx, file: surefoot.File) -> str:
    with ctx.files.open(file) as content:
        return content.read().decode()
