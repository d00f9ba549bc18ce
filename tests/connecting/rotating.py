"""An app whose passwords are in files that a test rewrites."""

import ctypes
import os
from pathlib import Path

import surefoot


def secret(name):
    return Path(os.environ["TEST_EFFECTS"], name).read_text()


def make_app():
    return surefoot.App(
        password=lambda: secret("password"),
        task_url=os.environ.get("TEST_TASK_URL"),
        task_password=(lambda: secret("task_password")) if "TEST_TASK_URL" in os.environ else None,
    )


app = make_app()


@app.task("who", guarantee="transactional")
def who(ctx) -> str:
    return ctx.conn.execute("select current_user").fetchone()[0]


@app.task("hog")
def hog(ctx) -> None:
    """Holds the interpreter's lock, so that no other thread of its runner can do a thing."""
    Path(os.environ["TEST_EFFECTS"], "hogging").touch()
    ctypes.PyDLL(None).sleep(600)
