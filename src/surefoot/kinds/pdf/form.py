"""The fields of a form. They are found from the pages' widgets, since some forms have an empty field tree."""

import enum
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from pikepdf import Dictionary, Name, Pdf

from surefoot.kinds.pdf.objects import dictionary, inherited, items, key_as_name, lineage, number, text
from surefoot.kinds.pdf.types import Field, FieldType

_HIDDEN_OR_NO_VIEW = 0b100010


class Flag(enum.IntFlag):
    """A field's /Ff."""

    MULTILINE = 1 << 12
    PASSWORD = 1 << 13
    RADIO = 1 << 15
    PUSH_BUTTON = 1 << 16
    COMBO = 1 << 17
    EDIT = 1 << 18
    MULTI_SELECT = 1 << 21
    COMB = 1 << 24


class Option(NamedTuple):
    value: str
    label: str


@dataclass
class FormField:
    name: str
    widgets: list[Any]

    @cached_property
    def flags(self) -> Flag:
        return flags_of(self.widgets[0])

    @cached_property
    def type(self) -> FieldType:
        if (kind := _kind(self.widgets[0])) != "/Btn":
            return "text" if kind == "/Tx" else "choice"
        # Checkboxes that share a name, and so a value, exclude each other as radio buttons do.
        several = len({text(on_state(widget)) for widget in self.widgets}) > 1
        return "radio" if several or Flag.RADIO in self.flags else "checkbox"

    @cached_property
    def options(self) -> list[Option]:
        """For a button, one for each widget: its export value, and the name of its state."""
        listed = items(self.get("/Opt"))
        if self.type == "choice":
            pairs = (items(entry) or [entry] for entry in listed)
            return [Option(text(pair[0]), text(pair[-1])) for pair in pairs]
        if self.type == "text":
            return []
        places = {kid.objgen: place for place, kid in enumerate(items(self.get("/Kids")))}
        options = []
        for index, widget in enumerate(self.widgets):
            place, state = places.get(widget.objgen, index), text(on_state(widget))
            options.append(Option(text(listed[place]) if place < len(listed) else state, state))
        return options

    @property
    def max_length(self) -> int | None:
        length = int(number(self.get("/MaxLen")))
        return length if self.type == "text" and length > 0 else None

    @property
    def holders(self) -> list[Any]:
        """The nodes that keep the value. There are several if the form repeats a name."""
        return [next(node for node in lineage(widget) if "/T" in node) for widget in self.widgets]

    def get(self, key: str) -> Any:
        return inherited(self.widgets[0], key)

    def describe(self) -> Field:
        options = [] if self.type == "checkbox" else [option.value for option in self.options if option.value.strip()]
        return Field(
            name=self.name,
            type=self.type,
            label=text(self.get("/TU")).strip() or None,
            options=list(dict.fromkeys(options)),
            max_length=self.max_length,
        )


def read_fields(pdf: Pdf) -> dict[str, FormField]:
    """By full name, in the order of the pages and their widgets. Push buttons and signatures take no value."""
    _link_parents(pdf)
    fields: dict[str, FormField] = {}
    for widget in widgets_of(pdf):
        name, kind = full_name(widget), _kind(widget)
        if name and kind in ("/Tx", "/Ch", "/Btn") and not is_push_button(widget):
            widgets = fields.setdefault(name, FormField(name, [])).widgets
            if not widgets or _kind(widgets[0]) == kind:
                widgets.append(widget)
    return fields


def widgets_of(pdf: Pdf) -> Iterator[Any]:
    for page in pdf.pages:
        for index, annotation in enumerate(items(page.obj.get("/Annots"))):
            if is_widget(annotation):
                if not annotation.is_indirect:  # the field tree must be able to refer to it
                    page.obj.Annots[index] = pdf.make_indirect(annotation)
                yield page.obj.Annots[index]


def is_widget(annotation: object) -> bool:
    return bool(dictionary(annotation).get("/Subtype") == Name.Widget)


def is_push_button(widget: Any) -> bool:
    return _kind(widget) == "/Btn" and Flag.PUSH_BUTTON in flags_of(widget)


def is_visible(widget: Any) -> bool:
    return not int(number(widget.get("/F"))) & _HIDDEN_OR_NO_VIEW and min(size_of(widget)) >= 1


def size_of(widget: Any) -> tuple[float, float]:
    corners = [number(value) for value in items(widget.get("/Rect"))]
    return (abs(corners[2] - corners[0]), abs(corners[3] - corners[1])) if len(corners) == 4 else (0, 0)


def full_name(node: Any) -> str:
    return ".".join(reversed([text(each.T) for each in lineage(node) if "/T" in each]))


def flags_of(widget: Any) -> Flag:
    return Flag(int(number(inherited(widget, "/Ff"))) & 0xFFFFFFFF)


def on_state(widget: Any) -> Any:
    """The name under which a checkbox or a radio button is on."""
    for look in ("/N", "/D"):
        if states := set(dictionary(dictionary(widget.get("/AP")).get(look)).keys()) - {"/Off"}:
            return key_as_name(min(states))
    siblings = [kid.objgen for kid in items(inherited(widget, "/Kids")) if isinstance(kid, Dictionary)]
    if Flag.RADIO in flags_of(widget) and widget.objgen in siblings:
        return Name(f"/{siblings.index(widget.objgen)}")
    return Name.Yes


def _kind(widget: Any) -> str:
    return "/" + text(inherited(widget, "/FT"))


def _link_parents(pdf: Pdf) -> None:
    """Give each kid in the field tree the /Parent that its name depends on."""
    waiting, seen = items(dictionary(pdf.Root.get("/AcroForm")).get("/Fields")), set()
    while waiting:
        node = waiting.pop()
        if isinstance(node, Dictionary) and node.is_indirect and node.objgen not in seen:
            seen.add(node.objgen)
            for kid in items(node.get("/Kids")):
                if isinstance(kid, Dictionary):
                    kid.Parent = kid.get("/Parent", node)
                    waiting.append(kid)
