"""TMX, the format of translation memories. It is read and edited, but not written anew."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from . import locales, markup
from .entry import Changes, Entry, Found, Options, check_no_controls, entries_of
from .inline import Codes


class _Variant(NamedTuple):
    entry: Entry
    number: int
    unit: Element
    element: Element
    codes: Codes


def read(document: str, options: Options) -> Iterator[Found]:
    return ((f"unit {variant.number}", variant.entry) for variant in _variants(markup.parse(document, "tmx")))


def source_locales(document: str, options: Options) -> set[str]:
    return set(filter(None, [locales.canonical_locale(_default_source(markup.parse(document, "tmx")))]))


def edit(document: str, options: Options, changes: Changes) -> str:
    check_no_controls(entries_of(changes))
    editor, left = markup.Editor(document, "tmx"), dict(changes)
    root, variants = editor.root, list(_variants(editor.root))
    for (key, locale, _), _, _, element, codes in variants:
        text, segment = left.pop((key, locale), None), element.find("seg")
        if text == "":
            editor.remove(element)
        elif text and segment is not None:
            editor.set_content(segment, codes.as_xml(editor, text, [segment]))
        elif text:
            editor.append(element, editor.new(root, "seg", markup.escape(text)))

    by_key, new = {variant.entry.key: variant for variant in variants}, dict[str, str]()
    for key, locale, text in entries_of(left):
        sibling = by_key.get(key)
        content = sibling.codes.as_xml(editor, text, []) if sibling else markup.escape(text)
        source = editor.new(root, "tuv", editor.new(root, "seg", content), **{"xml:lang": locale})
        if sibling:
            editor.append(sibling.unit, source)
        else:
            new[key] = new.get(key, "") + source
    for key, content in new.items():
        editor.append(next(root.iter("body"), root), editor.new(root, "tu", content, tuid=key))
    # A unit that has lost all its variants would be invalid.
    emptied = {variant.unit for variant in variants}
    emptied -= {variant.unit for variant in variants if changes.get(variant.entry[:2]) != ""}
    for unit in emptied - {by_key[key].unit for key, _ in left if key in by_key}:
        editor.remove(unit)
    return str(editor)


def _default_source(root: Element) -> str:
    return next((header.get("srclang", "") for header in root.iterfind("header")), "")


def _variants(root: Element) -> Iterator[_Variant]:
    default_source = _default_source(root)
    uses: Counter[str] = Counter()
    for number, unit in enumerate(root.iter("tu"), 1):
        codes = Codes(unit.iterfind("tuv/seg"))
        texts = [
            (
                locales.require(element.get(markup.LANG) or element.get("lang")),
                codes.shown(element.find("seg")),
                element,
            )
            for element in unit.iterfind("tuv")
        ]
        source_locale = locales.canonical_locale(unit.get("srclang", default_source))
        source_first = sorted(texts, key=lambda text: text[0] != source_locale)
        name = unit.get("tuid") or next((text for _, text, _ in source_first if text), "")
        # A memory may well hold several translations of one sentence, in one unit or in many.
        earlier, in_unit = uses[name], Counter[str]()
        for code, text, element in texts:
            in_unit[code] += 1
            use = earlier + in_unit[code]
            uses[name] = max(uses[name], use)
            yield _Variant(Entry(name if use == 1 else f"{name} #{use}", code, text), number, unit, element, codes)
