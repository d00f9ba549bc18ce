"""The two calls that parse. They, and the modules that only they import, do their work in the sandbox."""

from pathlib import Path
from typing import Any

from surefoot import sandboxed
from surefoot.kinds.pdf import document
from surefoot.kinds.pdf.filling import Filler
from surefoot.kinds.pdf.fonts import Fonts
from surefoot.kinds.pdf.form import read_fields
from surefoot.kinds.pdf.types import Field


@sandboxed
def list_fields(template: Path) -> list[Field]:
    with document.opened(template) as pdf:
        return [field.describe() for field in read_fields(pdf).values()]


@sandboxed(max_result="128MiB")
def fill_form(template: Path, values: dict[str, Any], flatten: bool, fonts: list[Path]) -> bytes:
    with document.opened(template) as pdf:
        document.check_fillable(pdf)
        Filler(pdf, Fonts(fonts), flatten=flatten).fill(read_fields(pdf), values)
        document.make_plain_form(pdf)
        if flatten:
            document.flatten(pdf)
        return document.saved(pdf)
