"""An app whose tasks use files and the sandbox."""

import surefoot
from tests.support import effects

app = surefoot.App()
ONCE = surefoot.Retry(attempts=1)


@surefoot.sandboxed
def shout(file: surefoot.File) -> bytes:
    with file.open() as stream:
        return stream.read().upper()


@app.task("copy", retry=ONCE)
def copy(ctx: surefoot.Context, file: surefoot.File) -> surefoot.File:
    return ctx.files.put(shout(file), name="copy.txt")


@app.task("acopy", retry=ONCE)
async def acopy(ctx: surefoot.AsyncContext, file: surefoot.File) -> surefoot.File:
    return await ctx.files.put(await shout.acall(file), name="copy.txt")


@app.task("remove")
def remove(ctx: surefoot.Context, file: surefoot.File) -> None:
    effects.record("start")
    effects.pass_gate()
    ctx.files.delete(file)
