"""A file that has been opened in its format."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any, NamedTuple, Self

from . import csv, json, locales, markup, po, text, tmx, xliff, xlsx, yaml
from .entry import Changes, Found, Options, Refused


class _Format(NamedTuple):
    """Its functions take the file's text, or a workbook's bytes."""

    read: Callable[[Any, Options], Iterable[Found]]
    edit: Callable[[Any, Options, Changes], Any]
    retarget: Callable[[Any, Options, str], Any] | None = None  # makes it a file of another locale
    declaration: re.Pattern[str] | None = None  # finds the encoding that the file declares
    source_locales: Callable[[Any, Options], set[str]] = lambda *_: set()
    utf8: str = "utf-8"  # for a file that outgrows its own encoding


_FORMATS = {
    "json": _Format(json.read, json.edit, json.retarget),
    "yaml": _Format(yaml.read, yaml.edit, yaml.retarget),
    "po": _Format(po.read, po.edit, po.retarget, po.DECLARATION),
    "xliff": _Format(xliff.read, xliff.edit, xliff.retarget, markup.DECLARATION, xliff.source_locales),
    "tmx": _Format(tmx.read, tmx.edit, None, markup.DECLARATION, tmx.source_locales),
    "csv": _Format(csv.read, csv.edit, utf8=csv.UTF8),
    "xlsx": _Format(xlsx.read, xlsx.edit),
}
# txt is Excel's name for tab-separated text. xlsm is here to be refused for its macros rather than its name.
_EXTENSIONS = {"arb": "json", "yml": "yaml", "xlf": "xliff", "tsv": "csv", "txt": "csv", "xlsm": "xlsx"}


def format_of(name: str) -> str:
    extension = PurePosixPath(name).suffix[1:].lower()
    if (format := _EXTENSIONS.get(extension, extension)) in _FORMATS:
        return format
    known = ", ".join(sorted({*_FORMATS, *_EXTENSIONS} - {"xlsm"}))
    raise Refused("unknown_format", f"The file's name must end in one of: {known}. Rename or convert it.")


@dataclass(frozen=True)
class Document:
    format: str
    content: Any
    encoding: str | None
    options: Options

    @classmethod
    def open(cls, data: bytes, name: str, options: Options) -> Self:
        format = format_of(name)
        locale = locales.require(options.locale) if options.locale else locales.in_file_name(name)
        options = replace(options, locale=locale)
        if format == "xlsx":
            return cls(format, data, None, options)
        content, encoding = text.decode(data, options.encoding, _FORMATS[format].declaration)
        if not content.strip():
            raise Refused("malformed", "The file is empty. Export it again.")
        return cls(format, content, encoding, options)

    def read(self) -> Iterable[Found]:
        """Every place for a text, also those that are untranslated."""
        return _FORMATS[self.format].read(self.content, self.options)

    def source_locales(self) -> set[str]:
        """Those that the file holds whichever locale it is translated into."""
        return _FORMATS[self.format].source_locales(self.content, self.options)

    def edited(self, changes: Changes) -> Self:
        if not changes and self.format != "csv":  # whose calls are guarded in any case
            return self
        return replace(self, content=_FORMATS[self.format].edit(self.content, self.options, changes))

    def retargeted(self, locale: str) -> Self:
        retarget = _FORMATS[self.format].retarget
        content = retarget(self.content, self.options, locale) if retarget else self.content
        if self.format == "xliff":  # there the option may be the source's locale
            return replace(self, content=content)
        return replace(self, content=content, options=replace(self.options, locale=locale))

    def __bytes__(self) -> bytes:
        if not self.encoding:
            return bytes(self.content)
        format = _FORMATS[self.format]
        return text.encode(self.content, self.encoding, format.declaration, format.utf8)
