"""Fill PDF forms, and list their fields. No document library is loaded before the first call."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from surefoot import App, Context, Fail, File, Files, InvalidInput
from surefoot.files import FileError
from surefoot.kinds.faults import blaming, require
from surefoot.kinds.pdf.types import Field

__all__ = ["Field", "fields", "fill", "register"]

Input = File | str | Path  # a `str` is a path in the store, and a `Path` one on this machine
# PHP's json_encode writes an empty map as [].
Values = Annotated[dict[str, Any], BeforeValidator(lambda values: {} if values == [] else values)]

_LIBRARIES = ("pikepdf", "fontTools", "uharfbuzz", "bidi", "pymupdf_fonts")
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

    `font` is tried before the built-in fonts, for each character. The file is named like the template by default.
    """
    require("pdf", *_LIBRARIES)
    from surefoot.kinds.pdf.sandboxed import fill_form

    fonts = [] if font is None else [font] if isinstance(font, Input) else font
    with blaming("template"), ExitStack() as copies:
        form = _fetch(files, template, "template", copies)
        content = fill_form(form, dict(fields), flatten, [_fetch(files, each, "font", copies) for each in fonts])
    return files.put(content, name=name or form.name, expires=expires)


def fields(template: Input, *, files: Files | None = None) -> list[Field]:
    """The fields that `fill` takes, page by page. Without `files`, the template is found as by `File.open`."""
    require("pdf", *_LIBRARIES)
    from surefoot.kinds.pdf.sandboxed import list_fields

    with blaming("template"), ExitStack() as copies:
        return list_fields(_fetch(files, template, "template", copies))


def _fetch(files: Files | None, source: Input, role: str, copies: ExitStack) -> Path:
    if not isinstance(source, Path):
        with blaming(role):
            file = File(source) if isinstance(source, str) else source
            _check_size(file.size or 0, role)
            source = copies.enter_context(files.local(file) if files else file.local())
    if not source.is_file():
        raise Fail("file_missing", f"{role}: there is no file at {source}")
    _check_size(source.stat().st_size, role)
    return source


def _check_size(size: int, role: str) -> None:
    if size > _LARGEST_MIB * 2**20:
        raise Fail("too_large", f"{role}: the file has {size} bytes, and the limit is {_LARGEST_MIB} MiB")


def register(app: App) -> None:
    """Declare `pdf.fill` and `pdf.fields` on this app."""
    app.task("pdf.fill", queue="documents", guarantee="at_most_once")(_fill)
    app.task("pdf.fields", queue="documents")(_fields)


def _fill(
    ctx: Context,
    template: File,
    fields: Values,
    flatten: bool = False,
    font: File | list[File] | None = None,
    name: str | None = None,
    expires: float | None = None,
) -> File:
    """Fill a PDF form, and store the result."""
    try:  # neither error leaves a file, so neither may make the job uncertain
        return fill(ctx.files, template, fields, flatten, font=font, name=name, expires=expires)
    except FileError as error:
        raise Fail("file_store", str(error)) from None
    except InvalidInput as error:
        raise Fail("bad_payload", str(error)) from None


def _fields(ctx: Context, template: File) -> list[Field]:
    """List the fields of a PDF form."""
    return fields(template, files=ctx.files)
