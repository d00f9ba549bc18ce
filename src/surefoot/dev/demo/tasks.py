"""The demo's app: one task of each guarantee, each of which is run for every file."""

import ast
import contextlib
import threading
from pathlib import Path
from typing import Any

from typing_extensions import TypedDict

import surefoot
from surefoot.dev.demo.sources import digest, read

# With no unique constraint: only the guarantee keeps a file from being stored twice.
TABLE = "create table hashes (file text not null, sha256 text, attempt integer not null)"
OUTBOX = Path("outbox")  # in the worker's directory; it stands for mail, which no rollback takes back

_LARGEST_MODULE = 1 << 20
_parser = threading.Lock()  # Python 3.11 can fail when two threads parse at once.

app = surefoot.App()


class Outline(TypedDict):
    lines: int
    functions: int


@app.task("parse", guarantee="at_least_once")
def parse(ctx: surefoot.Context, file: str, doomed: bool) -> Outline | None:
    """Safe to repeat. Returns None for a file that is not valid Python."""
    outline: Outline | None = None
    if file.endswith(".py") and (source := read(file)) is not None and len(source) <= _LARGEST_MODULE:
        with _parser, contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            nodes = ast.walk(ast.parse(source))
            functions = sum(isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) for node in nodes)
            outline = {"lines": len(source.splitlines()), "functions": functions}
    _await_the_kill(ctx, doomed)
    return outline


@app.task("hash", guarantee="transactional")
def store_hash(ctx: surefoot.Context, file: str, doomed: bool) -> None:
    """Its row commits together with the job's end, or not at all."""
    ctx.conn.execute("insert into hashes values (%s, %s, %s)", [file, digest(file), ctx.attempt])
    _await_the_kill(ctx, doomed)


@app.task("notify", guarantee="at_most_once")
def notify(ctx: surefoot.Context, file: str, doomed: bool) -> None:
    """Its effect is outside the database, and must not happen twice."""
    with OUTBOX.open("a") as outbox:
        outbox.write(f"{file}\n")
    _await_the_kill(ctx, doomed)


def _await_the_kill(ctx: surefoot.Context, doomed: bool) -> None:
    """Stop a doomed job's first run at the worst moment: the work is done, and the job has not ended."""
    if doomed and ctx.attempt == 1:
        ctx.progress(1, message="waiting to be killed")
        threading.Event().wait()


TASKS: list[surefoot.Task[[str, bool], Any]] = [parse, store_hash, notify]
