"""The kinds `pdf.fill` and `pdf.fields`."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from surefoot import App, Context, Fail, File, InvalidInput
from surefoot.files import FileError
from surefoot.kinds.pdf import calls
from surefoot.kinds.pdf.types import Field

# PHP's json_encode writes an empty map as [].
Values = Annotated[dict[str, Any], BeforeValidator(lambda values: {} if values == [] else values)]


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
        return calls.fill(ctx.files, template, fields, flatten, font=font, name=name, expires=expires)
    except FileError as error:
        raise Fail("file_store", str(error)) from None
    except InvalidInput as error:
        raise Fail("bad_payload", str(error)) from None


def _fields(ctx: Context, template: File) -> list[Field]:
    """List the fields of a PDF form."""
    return calls.fields(template, files=ctx.files)
