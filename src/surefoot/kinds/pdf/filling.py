"""Giving fields their values, and every widget an appearance that shows its value."""

import difflib
from collections.abc import Mapping
from typing import Any

from pikepdf import Array, Dictionary, Name, Pdf, Stream, String

from surefoot import Fail
from surefoot.kinds.pdf.box import Box
from surefoot.kinds.pdf.fonts import Fonts
from surefoot.kinds.pdf.form import Flag, FormField, is_visible, on_state
from surefoot.kinds.pdf.lettering import Lettering
from surefoot.kinds.pdf.marks import complete_states
from surefoot.kinds.pdf.objects import dictionary, discard, is_true, items, text
from surefoot.kinds.pdf.values import as_selection, as_state, as_text

_MOST_FAULTS = 10


class Filler:
    def __init__(self, pdf: Pdf, fonts: Fonts, *, flatten: bool) -> None:
        self._pdf = pdf
        self._lettering = Lettering(pdf, fonts)
        self._flatten = flatten
        self._stale = is_true(dictionary(pdf.Root.get("/AcroForm")).get("/NeedAppearances"))

    def fill(self, fields: Mapping[str, FormField], values: Mapping[str, object]) -> None:
        """Raises one `Fail` for all the faults, with the code of the first."""
        faults = [(name, _unknown(name, fields)) for name in sorted(values.keys() - fields.keys())[:_MOST_FAULTS]]
        for name, field in fields.items():  # in the form's order, so that the order of the values changes no byte
            if len(faults) == _MOST_FAULTS:
                break
            try:
                if name in values:
                    self._set(field, values[name])
                else:
                    self._keep(field)
            except Fail as fault:
                faults.append((name, fault))
        if faults:
            raise Fail(faults[0][1].code, "\n".join(f"field '{name}': {fault.message}" for name, fault in faults))
        self._lettering.finish()

    def _set(self, field: FormField, value: object) -> None:
        stored: Any
        selected: list[int] = []
        if field.type == "text":
            shown = as_text(field, value)
            self._letter(field, shown, field.widgets)
            stored = String("" if Flag.PASSWORD in field.flags else shown)
            if shown and Flag.PASSWORD in field.flags and not self._flatten:
                raise Fail("password_field", "any reader could take a password out of the file: leave it out")
        elif field.type == "choice":
            options = as_selection(field, value)
            shown = "\n".join(option.label for option in options)
            self._letter(field, shown, field.widgets)
            exports = [String(option.value) for option in options] or [String("")]
            stored = Array(exports) if len(exports) > 1 else exports[0]
            selected = [field.options.index(option) for option in options if option in field.options]
        else:
            state = as_state(field, value)
            stored, shown = self._switch(field, state), state or ""
        if self._flatten and shown.strip() and not self._shows(field, stored):
            raise Fail("hidden_field", "the form hides it, so flattening would lose its value: leave it out")
        for node in (*field.widgets, *field.holders):
            discard(node, "/V", "/RV", "/I")  # viewers prefer rich text and indexes to the value
        for holder in field.holders:
            holder.V = stored
            if selected:
                holder.I = Array(selected)

    @staticmethod
    def _shows(field: FormField, stored: Any) -> bool:
        is_button = isinstance(stored, Name)
        return any(is_visible(widget) and (not is_button or stored == widget.AS) for widget in field.widgets)

    def _keep(self, field: FormField) -> None:
        """Draw what the form left for its viewer to draw."""
        value = field.get("/V")
        if field.type in ("checkbox", "radio"):
            for widget in field.widgets:
                if self._stale or "/AS" not in widget:
                    state = on_state(widget)
                    is_on = text(widget.get("/AS") if value is None else value) == text(state)
                    widget.AS = state if is_on else Name.Off
                if is_visible(widget) and (text(widget.AS) != "Off" or "/MK" in widget):
                    complete_states(self._pdf, widget, radio=Flag.RADIO in field.flags)
            return
        labels = dict(field.options)
        shown = "\n".join(labels.get(each, each) for each in map(text, items(value) or [value]))
        for widget in field.widgets:
            drawn = isinstance(dictionary(widget.get("/AP")).get("/N"), Stream)
            if not drawn or (self._stale and shown):
                try:
                    self._letter(field, ("\n" if _is_multiline(field) else " ").join(shown.splitlines()), [widget])
                except Fail as fault:
                    if not drawn:
                        raise Fail(fault.code, f"in the template's own value, {fault.message}") from None

    def _letter(self, field: FormField, shown: str, widgets: list[Any]) -> None:
        multiline = _is_multiline(field)
        cells = (field.max_length or 0) if Flag.COMB in field.flags and not multiline else 0
        if field.type == "text" and Flag.PASSWORD in field.flags:
            shown = "*" * len(shown)
        for widget in widgets:
            if is_visible(widget):
                box = Box(self._pdf, widget)
                widget.AP = Dictionary(N=self._lettering.appearance(shown, box, multiline=multiline, cells=cells))
                discard(widget, "/AS")
            else:
                discard(widget, "/AP")

    def _switch(self, field: FormField, state: str | None) -> Any:
        """Turn on the widgets that have this state, and the rest off. Returns the field's new value."""
        value = Name.Off
        for widget in field.widgets:
            widget.AS = Name.Off
            if text(on := on_state(widget)) == state:
                widget.AS = value = on
            complete_states(self._pdf, widget, radio=Flag.RADIO in field.flags)
        return value


def _is_multiline(field: FormField) -> bool:
    return Flag.MULTILINE in field.flags if field.type == "text" else Flag.COMBO not in field.flags


def _unknown(name: str, fields: Mapping[str, FormField]) -> Fail:
    if not fields:
        return Fail("unknown_field", "the template has no fields to fill: check that it is a form, and not flattened")
    by_last_part = (full for full in fields if name in (last := full.rpartition(".")[2], last.partition("[")[0]))
    close = [*by_last_part] or difflib.get_close_matches(name[:500], fields, n=1)
    remedy = f"did you mean '{close[0]}'?" if close else "`pdf.fields` lists those that it has"
    return Fail("unknown_field", f"the template has no such field to fill; {remedy}")
