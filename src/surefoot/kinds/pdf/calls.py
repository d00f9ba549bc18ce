"""The caller's side of the sandbox: fetch the inputs, and turn their faults into `Fail`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

from surefoot import ConfigurationError, Fail, File, Files, SandboxError
from surefoot.files import FileChanged, FileMissing, PathRefused
from surefoot.kinds.pdf.types import Field

Input = File | str | Path  # a `str` is a path in the store, and a `Path` one on this machine

_LARGEST_MIB = 64


def fill(
    files: Files,
    template: Input,
    fields: Mapping[str, Any],
    flatten: bool = False,
    *,
    font: Input | Sequence[Input] | None = None,
    name: str | None = None,
    expires: float | timedelta | None = None,
) -> File:
    """Store a copy of the form with these values in it. A fault of the input raises `Fail`.

    `font` is tried before the built-in font, for each character. The file is named like the template by default.
    """
    fonts = [] if font is None else [font] if isinstance(font, Input) else font
    with _sandbox_faults(), ExitStack() as copies:
        from surefoot.kinds.pdf.sandboxed import fill_form

        form = _fetch(files, template, "template", copies)
        content = fill_form(form, dict(fields), flatten, [_fetch(files, each, "font", copies) for each in fonts])
    return files.put(content, name=name or form.name, expires=expires)


def fields(template: Input, *, files: Files | None = None) -> list[Field]:
    """The fields that `fill` takes, page by page. Without `files`, the template is found as by `File.open`."""
    with _sandbox_faults(), ExitStack() as copies:
        from surefoot.kinds.pdf.sandboxed import list_fields

        return list_fields(_fetch(files, template, "template", copies))


def _fetch(files: Files | None, source: Input, role: str, copies: ExitStack) -> Path:
    if isinstance(source, Path):
        if not source.is_file():
            raise Fail("file_missing", f"{role}: there is no file at {source}")
        _check_size(source.stat().st_size, role)
        return source
    try:
        file = File(source) if isinstance(source, str) else source
        _check_size(file.size or 0, role)
        copy = copies.enter_context(files.local(file) if files else file.local())
        return _fetch(files, copy, role, copies)
    except FileMissing as error:
        raise Fail("file_missing", f"{role}: {error}") from None
    except FileChanged as error:
        raise Fail("file_changed", f"{role}: {error}") from None
    except PathRefused as error:
        raise Fail("path_refused", f"{role}: {error}") from None


def _check_size(size: int, role: str) -> None:
    if size > _LARGEST_MIB * 2**20:
        raise Fail("too_large", f"{role}: the file has {size} bytes, and the limit is {_LARGEST_MIB} MiB")


@contextmanager
def _sandbox_faults() -> Iterator[None]:
    try:
        yield
    except SandboxError as error:
        cause = {"timeout": "took too long", "memory": "took too much memory"}.get(error.code, error.message)
        raise Fail(error.code, f"template: it could not be processed ({cause}); check that it is sound") from error
    except ImportError as error:
        raise ConfigurationError(f"PDF forms need an extra ({error}): install `surefoot[pdf]`") from None
