"""XML: parse it safely, and change it in place."""

import re
from collections.abc import Callable
from xml.etree.ElementTree import Element, ParseError, TreeBuilder
from xml.parsers.expat import errors
from xml.sax import saxutils

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from .entry import Refused, check_depth
from .splicing import spliced

LANG = "{http://www.w3.org/XML/1998/namespace}lang"
DECLARATION = re.compile(r"""\A\s*<\?xml[^>]*?\sencoding\s*=\s*["']([^"']+)""")

_START_TAG = re.compile(rb"""<([^\s/>]+)(?:"[^"]*"|'[^']*'|[^"'>])*+>""")
_ATTRIBUTE = re.compile(rb"""\s+([^\s=]+)\s*=\s*("[^"]*"|'[^']*')""")


class _Builder(TreeBuilder):
    """Drops namespaces from tags, since files in use have any version's or none, and bounds the depth."""

    depth = 0
    on_tag: Callable[[Element], None] | None = None

    def start(self, tag: str, attrs: dict[str, str], /) -> Element:
        self.depth += 1
        check_depth(self.depth)
        return self._seen(super().start(tag.rpartition("}")[2], attrs))

    def end(self, tag: str, /) -> Element:
        self.depth -= 1
        return self._seen(super().end(tag.rpartition("}")[2]))

    def _seen(self, element: Element) -> Element:
        if self.on_tag:
            self.on_tag(element)
        return element


def entities_refused() -> Refused:
    return Refused("xml_entity", "The file uses XML entities. Write their text out, and remove their declarations.")


def parse(text: str, root_tag: str, positions: dict[Element, list[int]] | None = None) -> Element:
    """`positions` gets where each element's two tags start, counted in bytes of UTF-8."""
    parser = DefusedXMLParser(target=(builder := _Builder()))
    if positions is not None:
        expat = parser.parser
        builder.on_tag = lambda element: positions.setdefault(element, []).append(expat.CurrentByteIndex)
    try:
        parser.feed(text.lstrip())
        root: Element = parser.close()
    except DefusedXmlException:
        raise entities_refused() from None
    except ParseError as error:
        if error.code == errors.codes[errors.XML_ERROR_UNDEFINED_ENTITY]:
            raise entities_refused() from None
        cause = errors.messages[error.code]
        raise Refused("malformed", f"The XML is invalid at line {error.position[0]}: {cause}. Correct it.") from None
    if root.tag != root_tag:
        raise Refused("malformed", f"The file is XML but not {root_tag.upper()}. Check its extension.")
    return root


def escape(text: str) -> str:
    return saxutils.escape(text, {"\r": "&#13;"})  # a parser would turn a bare one into a line feed


class Editor:
    """Collects changes to a document. `str` gives it with them made, and all else as it was written."""

    def __init__(self, document: str, root_tag: str) -> None:
        self._data = document.lstrip().encode()
        self._positions: dict[Element, list[int]] = {}
        self._splices: list[tuple[int, int, bytes]] = []
        self._appended: dict[Element, list[str]] = {}
        self.root = parse(document, root_tag, self._positions)

    def source(self, element: Element) -> str:
        return self._data[self._opening(element).start() : self._end(element)].decode()

    def tags(self, element: Element) -> tuple[str, str]:
        opening = self._opening(element)
        return opening[0].decode(), f"</{opening[1].decode()}>"

    def new(self, relative: Element, tag: str, content: str, **attributes: str) -> str:
        """An element in its relative's namespace."""
        prefix, colon, _ = self._opening(relative)[1].decode().rpartition(":")
        spelled = "".join(f" {name}={saxutils.quoteattr(value)}" for name, value in attributes.items())
        return f"<{prefix}{colon}{tag}{spelled}>{content}</{prefix}{colon}{tag}>"

    def set_attribute(self, element: Element, name: str, value: str) -> None:
        opening, quoted = self._opening(element), saxutils.quoteattr(value)
        for attribute in _ATTRIBUTE.finditer(self._data, opening.end(1), opening.end()):
            if attribute[1] == name.encode():
                self._splice(*attribute.span(2), quoted)
                return
        end = opening.start() + len(opening[0].rstrip(b"/> \t\r\n"))
        self._splice(end, end, f" {name}={quoted}")

    def set_content(self, element: Element, content: str) -> None:
        opening = self._opening(element)
        if opening[0].endswith(b"/>"):
            self._splice(opening.end() - 2, opening.end(), ">" + content + self.tags(element)[1])
        else:
            self._splice(opening.end(), self._positions[element][1], content)

    def replace(self, element: Element, source: str) -> None:
        self._splice(self._opening(element).start(), self._end(element), source)

    def remove(self, element: Element) -> None:
        self._splice(self._opening(element).start() - len(self._space_before(element)), self._end(element), "")

    def add_after(self, element: Element, source: str) -> None:
        self._splice(self._end(element), self._end(element), self._space_before(element) + source)

    def append(self, parent: Element, source: str) -> None:
        if len(parent):
            self.add_after(parent[-1], source)
        else:
            self._appended.setdefault(parent, []).append(source)

    def __str__(self) -> str:
        while self._appended:
            parent, sources = self._appended.popitem()
            self.set_content(parent, "".join(sources))
        return spliced(self._data, self._splices).decode()

    def _splice(self, start: int, end: int, source: str) -> None:
        self._splices.append((start, end, source.encode()))

    def _opening(self, element: Element) -> re.Match[bytes]:
        match = _START_TAG.match(self._data, self._positions[element][0])
        assert match
        return match

    def _end(self, element: Element) -> int:
        opening = self._opening(element)
        return opening.end() if opening[0].endswith(b"/>") else self._data.index(b">", self._positions[element][1]) + 1

    def _space_before(self, element: Element) -> str:
        start = end = self._positions[element][0]
        while self._data[start - 1] in b" \t\r\n":
            start -= 1
        return self._data[start:end].decode()
