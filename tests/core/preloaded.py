"""An app whose import runs the code in TEST_IMPORT, and whose tasks evaluate an expression beside it."""

import os
from typing import Any

import surefoot
from tests.support import effects
from tests.support.tasks import declare

app = surefoot.App()
names = {}
effects.record("import")
exec(os.environ.get("TEST_IMPORT", ""), names)

plain = declare("plain", on=app)


@app.lifespan
def lifespan():
    effects.record("lifespan")
    yield


@app.task("evaluate", isolated=True)
def evaluate(ctx: surefoot.Context, expression: str) -> Any:
    effects.record("evaluating")
    effects.pass_gate()
    return eval(expression, names)
