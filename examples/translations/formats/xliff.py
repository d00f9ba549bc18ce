"""XLIFF: 1.2 and 2.0 are read and edited, and 1.2 is written."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple
from uuid import NAMESPACE_OID, uuid5
from xml.etree.ElementTree import Element
from xml.sax.saxutils import quoteattr

from . import locales, markup
from .entry import Changes, Entry, Found, Options, Refused, by_locale, check_no_controls, entries_of, other_locales
from .inline import Codes, xliff_1_markup

# Tools fill a target in these states with a copy of the source.
_UNTRANSLATED = {"new", "needs-translation", "initial"}


class _Unit:
    """A unit of 2.0 has segments and the spaces between them. One of 1.2 is its own only segment."""

    def __init__(self, element: Element) -> None:
        self.element = element
        self.is_v1 = element.tag == "trans-unit"
        self.parts = [element] if self.is_v1 else [part for part in element if part.tag in ("segment", "ignorable")]
        if not self.is_v1 and element.find("segment") is None and element.find(".//source") is not None:
            raise Refused("malformed", "A <unit> has text but no <segment>. Put its source and target inside one.")
        texts = (part.find(tag) for part in self.parts for tag in ("source", "target"))
        self.codes = Codes(texts, () if self.is_v1 else element.iterfind("originalData/data"))

    def text(self, tag: str) -> str:
        texts = [self._text(part, tag) for part in self._ordered(tag)]
        return "" if None in texts else "".join(filter(None, texts))

    def _ordered(self, tag: str) -> list[Element]:
        def position(numbered: tuple[int, Element]) -> int:
            element = numbered[1].find(tag)
            order = "" if element is None else element.get("order", "")
            return int(order) if re.fullmatch(r"[0-9]{1,9}", order) else numbered[0]

        return [part for _, part in sorted(enumerate(self.parts, 1), key=position)]

    def _text(self, part: Element, tag: str) -> str | None:
        """None for a segment that is untranslated."""
        source, element = self.codes.shown(part.find("source")), part.find(tag)
        if tag == "source" or (element is None and part.tag == "ignorable"):
            return source
        target, state = self.codes.shown(element), self._state(part)
        if target == source and state in _UNTRANSLATED:
            return None if source else ""
        is_done = element is not None and (part.tag == "ignorable" or state not in (None, *_UNTRANSLATED))
        return target if target or is_done or not source else None

    def _state(self, part: Element) -> str | None:
        holder = part.find("target") if self.is_v1 else part
        return None if holder is None else holder.get("state")

    def set_text(self, editor: markup.Editor, tag: str, text: str) -> None:
        """Segments at either end that the edit has not touched stay. The first of the others takes the rest."""
        parts = self._ordered(tag)
        for end, strip in (0, str.removeprefix), (-1, str.removesuffix):
            while any(part.tag != "ignorable" for part in (parts[1:] if end == 0 else parts[:-1])):
                old = self._text(parts[end], tag)
                if old is None or (old and strip(text, old) in (text, "")):
                    break
                text = strip(text, old)
                parts.pop(end)
        taker = next((part for part in parts if part.tag != "ignorable"), None)
        for part in parts:
            self._set_part(editor, part, tag, text if part is taker else "")

    def _set_part(self, editor: markup.Editor, part: Element, tag: str, text: str) -> None:
        element, source = part.find(tag), part.find("source")
        content = self.codes.as_xml(editor, text, [element, source])
        if element is not None:
            editor.set_content(element, content)
        elif source is not None:
            editor.add_after([source, *part.iterfind("seg-source")][-1], editor.new(part, tag, content))
        else:
            editor.append(part, editor.new(part, tag, content))
        holder, state = element if self.is_v1 else part, self._state(part)
        is_stale = state in _UNTRANSLATED or (not text and not state)
        if tag == "target" and part.tag != "ignorable" and holder is not None and is_stale:
            editor.set_attribute(holder, "state", "translated")

    def remove_targets(self, editor: markup.Editor) -> None:
        for part in self.parts:
            for target in part.iterfind("target"):
                editor.remove(target)
            if not self.is_v1 and part.get("state"):
                editor.set_attribute(part, "state", "initial")


class _File(NamedTuple):
    element: Element
    source: str
    target: str | None
    units: list[tuple[str, _Unit]]  # with their keys


def read(document: str, options: Options) -> Iterator[Found]:
    number = 0
    for file in _files(markup.parse(document, "xliff"), options.locale):
        for key, unit in file.units:
            number += 1
            for tag, locale in _sides(file).items():
                yield f"unit {number}", Entry(key, locale, unit.text(tag))


def source_locales(document: str, options: Options) -> set[str]:
    return {file.source for file in _files(markup.parse(document, "xliff"), options.locale)}


def _sides(file: _File) -> dict[str, str]:
    """In a file from English to English, the target is the edited text."""
    if file.target == file.source:
        return {"target": file.source}
    return {"source": file.source} | ({"target": file.target} if file.target else {})


def _files(root: Element, locale: str | None) -> Iterator[_File]:
    found = {file: [unit for unit in file.iter() if unit.tag in ("trans-unit", "unit")] for file in root.iter("file")}
    origins = defaultdict(set)
    for file, elements in found.items():
        for element in elements:
            origins[_name(element)].add(_origin(file))
    for file, elements in found.items():
        units = [
            (f"{_origin(file)}:{name}" if name and len(origins[name]) > 1 else name, _Unit(element))
            for name, element in zip(map(_name, elements), elements, strict=True)
        ]
        if units:
            source = locales.require(file.get("source-language") or root.get("srcLang"), locale)
            stated = file.get("target-language") or root.get("trgLang")
            yield _File(file, source, _target_locale(stated, source, locale, [unit for _, unit in units]), units)


def _target_locale(stated: str | None, source: str, locale: str | None, units: list[_Unit]) -> str | None:
    translated = (unit for unit in units if unit.text("target"))
    if not (first := next(translated, None)):
        return locales.named(stated or "")
    tagged = next(first.element.iter("target"), first.element).get(markup.LANG)
    target = locales.require(stated or tagged, locale)
    if target == source and not stated and any(u.text("target") != u.text("source") for u in [first, *translated]):
        raise Refused("no_locale", "The file does not say its targets' locale. Choose it, or set it in the file.")
    return target


def _name(unit: Element) -> str:
    return unit.get("resname") or unit.get("name") or unit.get("id", "")


def _origin(file: Element) -> str:
    return file.get("original") or file.get("id", "")


def edit(document: str, options: Options, changes: Changes) -> str:
    check_no_controls(entries_of(changes))
    editor, left = markup.Editor(document, "xliff"), dict(changes)
    files = list(_files(editor.root, options.locale))
    for file in files:
        sides = _sides(file)
        for key, unit in file.units:
            changed = {tag: changes[key, locale] for tag, locale in sides.items() if (key, locale) in changes}
            for locale in sides.values():
                left.pop((key, locale), None)
            if changed.get("source") == "" and not changed.get("target", unit.text("target")):
                editor.remove(unit.element)
                continue
            for tag, text in changed.items():
                if text:
                    unit.set_text(editor, tag, text)
                elif tag == "target":  # a target needs its source, so that one stays
                    unit.remove_targets(editor)
    _add_units(editor, files, left, changes)
    return str(editor)


def _add_units(editor: markup.Editor, files: list[_File], new: Changes, changes: Changes) -> None:
    known = {key: unit for file in files for key, unit in file.units}
    homes: dict[str, dict[int, None]] = defaultdict(dict)
    # Targets first: a source needs a unit of its own only if no target brings it along.
    for key, locale, _ in sorted(entries_of(new), key=lambda entry: entry.locale == files[0].source):
        fitting = [index for index, file in enumerate(files) if locale in _sides(file).values()]
        if not fitting:
            raise other_locales()
        if not homes[key].keys() & fitting:
            homes[key][fitting[0]] = None
    for key, indexes in homes.items():
        for file in (files[index] for index in indexes):
            source = changes.get((key, file.source), known[key].text("source") if key in known else "")
            texts = {"source": source} | ({"target": text} if (text := new.get((key, file.target or ""))) else {})
            is_v1, parent = file.units[0][1].is_v1, file.element
            spell = xliff_1_markup if is_v1 else markup.escape
            content = "".join(editor.new(parent, tag, spell(text)) for tag, text in texts.items())
            if is_v1:
                editor.append(next(parent.iter("body"), parent), editor.new(parent, "trans-unit", content, id=key))
            else:
                segment, id = editor.new(parent, "segment", content), uuid5(NAMESPACE_OID, key).hex
                editor.append(parent, editor.new(parent, "unit", segment, id=id, name=key))


def retarget(document: str, options: Options, locale: str) -> str:
    """The same units, untranslated."""
    editor = markup.Editor(document, "xliff")
    files = list(_files(editor.root, options.locale))
    if files[0].units[0][1].is_v1:
        for element in editor.root.iter("file"):
            editor.set_attribute(element, "target-language", locale)
    else:
        editor.set_attribute(editor.root, "trgLang", locale)
    for file in files:
        for _, unit in file.units:
            unit.remove_targets(editor)
    return str(editor)


def write(entries: list[Entry]) -> bytes:
    """The first locale is the source, and each other one is the target of a <file>."""
    check_no_controls(entries)
    (source_locale, sources), *others = (by_locale(entries) or {"en": {}}).items()
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        '<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2">',
    ]
    for index, (locale, targets) in enumerate(others or [("", {})]):
        languages = f'source-language="{source_locale}"' + (f' target-language="{locale}"' if locale else "")
        lines.append(f'<file original="messages" datatype="plaintext" {languages}><body>')
        # Untranslated units go in once: in every file, they would grow with keys times locales.
        for key in targets if index else sources | targets:
            lines.append(f'  <trans-unit id={quoteattr(key)} xml:space="preserve">')
            lines.append(_element("source", sources.get(key, "")))
            if key in targets:
                lines.append(_element("target", targets[key]))
            lines.append("  </trans-unit>")
        lines.append("</body></file>")
    return "\n".join([*lines, "</xliff>\n"]).encode()


def _element(tag: str, text: str) -> str:
    return f"    <{tag}>{xliff_1_markup(text)}</{tag}>"
