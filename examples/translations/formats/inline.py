"""The tags that XLIFF and TMX put in a text: how a translator sees them, and how they become tags again."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple
from xml.etree.ElementTree import Element
from xml.sax.saxutils import quoteattr

from . import annotations, markup
from .entry import Refused

_ANNOTATIONS = {"mrk", "sm", "em", "hi", "sub"}
_NATIVE = {"bpt", "ept", "it", "ph", "ut"}  # these hold the code that they stand for
# Angular's equiv-text may be any scrap of the template, even part of a word.
_WHOLE_CODE = re.compile(r"<[^<]+>|\{.+\}|\[.+\]|[%$&\\]\S+")
_XLIFF_1_TAG = re.compile(r'(<(?:g|x|bx|ex)(?: [\w-]+="[^"<]*")+/?>|</g>)')


class _Tag(NamedTuple):
    shown: str  # nothing, for an annotation
    element: Element
    side: int | None = None  # 0 and 1 for the two tags around a text, None for the whole element

    def source(self, editor: markup.Editor) -> str:
        return editor.source(self.element) if self.side is None else editor.tags(self.element)[self.side]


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

    def as_xml(self, editor: markup.Editor, text: str, like: Sequence[Element | None]) -> str:
        """The text as XML, with the unit's own tags. Those that look alike are taken in the order of `like`.

        The first of these is the element that the text replaces, whose annotations it keeps.
        """
        sources: dict[str, list[str]] = {}
        for element in dict.fromkeys(element for element in [*like, *self._texts] if element is not None):
            own: dict[str, list[str]] = {}
            for tag in self._parts(element):
                if isinstance(tag, _Tag) and tag.shown:
                    source = tag.source(editor)
                    for spelling in {tag.shown, source}:
                        own.setdefault(spelling, []).append(source)
            sources = own | sources
        old = like[0] if like else None
        marks = self._marks(editor, old)
        if not sources and not marks:
            return markup.escape(text)
        tags = map(re.escape, sorted(sources, key=len, reverse=True))
        token = re.compile("|".join([*tags, r"\w+", "."]), re.DOTALL)
        tokens = token.findall(text)
        pieces = [markup.escape(each) if each not in sources else _next_of(sources[each]) for each in tokens]
        annotated = annotations.carried_over(marks, token.findall(self.shown(old)), tokens, pieces)
        for content in annotated, "".join(pieces):  # an edit can make an annotation cross a pair of tags
            with suppress(Refused):
                markup.parse(re.sub(r"<[^>]*>", lambda tag: tag[0].replace(":", "_"), f"<t>{content}</t>"), "t")
                return content
        raise Refused("unwritable", "An edited text opens or closes a tag without its pair. Correct it.")

    def _marks(self, editor: markup.Editor, element: Element | None) -> list[annotations.Mark]:
        marks, offset = [], 0
        for part in () if element is None else self._parts(element):
            if isinstance(part, _Tag) and not part.shown:
                opens, is_segment = part.side == 0 or part.element.tag == "sm", part.element.get("mtype") == "seg"
                marks.append(annotations.Mark(offset, part.source(editor), opens, is_segment))
            offset += len(part if isinstance(part, str) else part.shown)
        return marks

    def _parts(self, element: Element) -> Iterator[str | _Tag]:
        yield element.text or ""
        for child in element:
            yield from self._inline(child)
            yield child.tail or ""

    def _inline(self, tag: Element) -> Iterator[str | _Tag]:
        if tag.tag in _ANNOTATIONS:
            is_empty = not tag.text and not len(tag)
            yield from [_Tag("", tag)] if is_empty else [_Tag("", tag, 0), *self._parts(tag), _Tag("", tag, 1)]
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


def _next_of(sources: list[str]) -> str:
    """The last one serves for as often as a text repeats it."""
    return sources.pop(0) if len(sources) > 1 else sources[0]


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
