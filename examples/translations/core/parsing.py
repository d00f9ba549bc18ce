"""The one place where an upload is parsed. The sandbox imports this module, so it must need no settings."""

from collections.abc import Iterator
from contextlib import contextmanager

import surefoot

from .. import formats
from .refusals import Refusal


@surefoot.sandboxed()
def parse(upload: surefoot.File, name: str, options: formats.Options) -> formats.Contents:
    with upload.open() as stream, _failing():
        return formats.inspect(stream.read(), name, options)


@surefoot.sandboxed(timeout=90, memory="1GiB", max_result="256MiB")  # it reads the file more than once
def fill(data: bytes, name: str, options: formats.Options, entries: list[formats.Entry], locales: set[str]) -> bytes:
    with _failing():
        return formats.fill(data, name, options, entries, locales)


@surefoot.sandboxed(max_result="256MiB")
def join_yaml(files: dict[str, bytes]) -> bytes:
    with _failing():
        return formats.join_yaml(files)


@contextmanager
def _failing() -> Iterator[None]:
    try:
        yield
    except formats.Refused as refused:
        raise surefoot.Fail(refused.code, str(refused)) from None


@contextmanager
def refusing() -> Iterator[None]:
    """Around a call of the above: what goes wrong with a file is the operation's answer."""
    try:
        yield
    except surefoot.Fail as refused:
        raise Refusal(refused.code, refused.message) from None
    except formats.Refused as refused:
        raise Refusal(refused.code, refused.message) from None
    except surefoot.SandboxError as breach:
        raise Refusal(breach.code, "The file is too large or odd to read. Split it, or save it anew.") from None
