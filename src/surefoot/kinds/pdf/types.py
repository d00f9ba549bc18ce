"""What crosses the sandbox's edge."""

from typing import Literal

from typing_extensions import TypedDict

FieldType = Literal["text", "checkbox", "radio", "choice"]


class Field(TypedDict):
    """A field of a form, as `pdf.fields` returns it. See docs/kinds/pdf.md."""

    name: str
    type: FieldType
    label: str | None
    options: list[str]
    max_length: int | None
