"""The tags that XLIFF and TMX put in a text: how a translator sees them, and how they become tags again."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple
from xml.etree.ElementTree import Element
from xml.sax.saxutils import quoteattr

from . import markup
from .entry import Refused

_ANNOTATIONS = {"mrk", "sm", "em", "hi", "sub"}
_NATIVE = {"bpt", "ept", "it", "ph", "ut"}  # these hold the code that they stand for
# Angular's equiv-text may be any scrap of the template, even part of a word.
_WHOLE_CODE = re.compile(r"<[^<]+>|\{.+\}|\[.+\]|[%$&\\]\S+")
_XLIFF_1_TAG = re.compile(r'(<(?:g|x|bx|ex)(?: [\w-]+="[^"<]*")+/?>|</g>)')


class _Tag(NamedTuple):
    shown: str
    element: Element
    side: int | None = None  # 0 and 1 for the two tags around a text, None for the whole element


class Codes:
    """The inline tags of one unit. Each is shown as the code that it stands for, unless that could pass for text."""

    def __init__(self, texts: Iterable[Element | None], originals: Iterable[Element] = ()) -> None:
        self._texts = [text for text in texts if text is not None]
        self._words = ""
        self._originals: dict[str, str] = {}
        self._originals = {data.get("id", ""): self.shown(data) for data in originals}
        if any(map(len, self._texts)):
            self._words = "\0".join(part for text in self._texts for part in self._parts(text) if isinstance(part, str))

    def shown(self, element: Element | None) -> str:
        if element is None:
            return ""
        return "".join(part if isinstance(part, str) else part.shown for part in self._parts(element))

    def markup(self, editor: markup.Editor, text: str, like: Iterable[Element | None]) -> str:
        """The text as XML, with the unit's own tags. Those that look alike are taken in the order of `like`."""
        sources: dict[str, list[str]] = {}
        for element in dict.fromkeys(element for element in [*like, *self._texts] if element is not None):
            own: dict[str, list[str]] = {}
            for tag in self._parts(element):
                if isinstance(tag, _Tag):
                    source = editor.source(tag.element) if tag.side is None else editor.tags(tag.element)[tag.side]
                    for spelling in {tag.shown, source}:
                        own.setdefault(spelling, []).append(source)
            sources = own | sources
        if not sources:
            return markup.escape(text)
        pieces = re.split(f"({'|'.join(map(re.escape, sorted(sources, key=len, reverse=True)))})", text)
        pieces[::2] = map(markup.escape, pieces[::2])
        pieces[1::2] = [sources[tag].pop(0) if sources[tag][1:] else sources[tag][0] for tag in pieces[1::2]]
        try:
            markup.parse(re.sub(r"<[^>]*>", lambda tag: tag[0].replace(":", "_"), f"<t>{''.join(pieces)}</t>"), "t")
        except Refused:
            raise Refused("unwritable", "An edited text opens or closes a tag without its pair. Correct it.") from None
        return "".join(pieces)

    def _parts(self, element: Element) -> Iterator[str | _Tag]:
        yield element.text or ""
        for child in element:
            yield from self._inline(child)
            yield child.tail or ""

    def _inline(self, tag: Element) -> Iterator[str | _Tag]:
        if tag.tag in _ANNOTATIONS:
            yield from self._parts(tag)
            return
        if tag.tag == "cp":
            yield _Tag(_character(tag), tag)
            return
        inner = self.shown(tag)
        opening = tag.tag + "".join(f" {name}={quoteattr(value)}" for name, value in tag.items() if "}" not in name)
        if inner and tag.tag not in _NATIVE:
            codes = [self._originals.get(tag.get(name, ""), "") for name in ("dataRefStart", "dataRefEnd")]
            start, end = codes if all(map(self._is_clear, codes)) else (f"<{opening}>", f"</{tag.tag}>")
            yield from [_Tag(start, tag, 0), *self._parts(tag), _Tag(end, tag, 1)]
            return
        code = inner or self._originals.get(tag.get("dataRef", ""), "")
        if not code and _WHOLE_CODE.fullmatch(tag.get("equiv-text", "")):
            code = tag.attrib["equiv-text"]
        yield _Tag(
            code if self._is_clear(code) else f"<{opening}>{inner}</{tag.tag}>" if inner else f"<{opening}/>", tag
        )

    def _is_clear(self, code: str) -> bool:
        return bool(re.match(r"[^\w\s]", code)) and code not in self._words


def _character(tag: Element) -> str:
    try:
        return chr(int(tag.get("hex", ""), 16))
    except (ValueError, OverflowError):
        raise Refused("malformed", "A <cp> tag names no character. Correct its hex attribute.") from None


def xliff_1_markup(text: str) -> str:
    """For a text that has no unit in a file: the XLIFF tags that it shows are written as tags."""
    pieces = _XLIFF_1_TAG.split(text)
    if len(pieces) > 1:
        pieces[::2] = map(markup.escape, pieces[::2])
        with suppress(Refused):
            element = markup.parse(f"<t>{''.join(pieces)}</t>", "t")
            if Codes([element]).shown(element) == text:
                return "".join(pieces)
    return markup.escape(text)
