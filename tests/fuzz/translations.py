"""A translation file is read, and if that works, filled in and read again."""

import io
import zipfile

from examples.translations.formats import Entry, Options, Refused, fill, inspect, write
from tests.fuzz.fuzzer import Target

_FILES = {
    "pl.json": r'{"menu": {"open": "Otwórz", "say": "a\"\n\u00e9"}, "list": ["x", "y"], "a.b": "", "n": null}',
    "app.arb": '{"@@locale": "pl", "hi": "Cześć {name}", "@hi": {"description": "d"}}',
    "pl.yml": "# c\npl:\n  m:\n    o: Otwórz\n    long: |\n      a\n      b\n  l:\n    - 'x'\n  f: {a: \"b\"}\n  e:\n",
    "pl.po": r"""msgid ""
msgstr "Language: pl\nContent-Type: text/plain; charset=UTF-8\nPlural-Forms: nplurals=2; plural=n != 1;\n"

#, fuzzy
msgctxt "menu"
msgid "Open"
msgstr "Otwórz\t\""

msgid "file"
msgid_plural "files"
msgstr[0] "plik"
msgstr[1] ""
"pliki"

#~ msgid "old"
#~ msgstr "stary"
""",
    "one.xlf": '<?xml version="1.0" encoding="UTF-8"?><xliff version="1.2"><file original="a" source-language="en" '
    'target-language="pl"><body><group><trans-unit id="a"><source>A <g id="1">b</g><x id="2"/></source>'
    '<target state="new">&amp;<![CDATA[<c>]]></target></trans-unit></group>'
    '<trans-unit id="b" resname="c"><source>d</source></trans-unit></body></file></xliff>',
    "two.xlf": '<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en" trgLang="pl">'
    '<file id="f"><unit id="a"><segment><source>A<ph id="1"/></source><target><pc id="2">b</pc><cp hex="00E9"/>'
    "</target></segment><ignorable><source> </source></ignorable></unit></file></xliff>",
    "all.tmx": '<tmx version="1.4"><header srclang="en"/><body><tu tuid="a"><tuv xml:lang="en"><seg>A<bpt i="1">&lt;b'
    '</bpt></seg></tuv><!-- c --><tuv xml:lang="pl"><seg>B</seg></tuv></tu></body></tmx>',
    "wide.csv": 'key,en,pl,comment\r\nopen,Open,"Otwórz, ""x""\ny",c\r\nsum,\'=1,,\r\n',
    "long.csv": "sep=;\nkey;locale;text\na;pl;b\na;en-GB;c\n",
}
_WORDS = r"""< > </ /> &#0; &#xD800; &a; : - ? *a &a !!str --- { } [ ] , ; # | \ud800 \777 \x msgid msgstr[9] pl en
pt_BR key UTF-16 cp1250 utf-7 idna hex rot13 XFD1048576 A0 ZZZZ1 _x0000_ s n b e str inlineStr"""


def _parts(workbook):
    with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


_PARTS = _parts(write([Entry("a", "en", "Open"), Entry("a", "pl", "Otwórz"), Entry("b", "en", "1")], "xlsx"))
_PARTS["xl/worksheets/sheet1.xml"] = _PARTS["xl/worksheets/sheet1.xml"].replace(
    b"</sheetData>", b'</sheetData><mergeCells count="2"><mergeCell ref="B3:C3"/><mergeCell ref="A5:C6"/></mergeCells>'
)
_MUTABLE = {name.rpartition("/")[2]: name for name in _PARTS if "theme" not in name and "docProps" not in name}


def _zipped(parts):
    with zipfile.ZipFile(workbook := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return workbook.getvalue()


def _is_a_name(file, entry):
    """A glossary's row, or a TMX unit with no id, goes by its source text, so an edit of that would rename it."""
    if file.endswith(".tmx"):
        return entry.key.startswith(entry.text)
    return file.endswith((".csv", ".xlsx")) and entry.key == entry.text


def _as_before(filled, encoding):
    """In bytes that are no language's, the guess at a legacy encoding may change with the text."""
    is_unicode = (encoding or "utf").lower().startswith("utf") or filled.decode(errors="ignore").encode() == filled
    return Options(encoding=None if is_unicode else encoding)


def read_and_fill(name, data):
    if name in _MUTABLE:
        name, data = "all.xlsx", _zipped(_PARTS | {_MUTABLE[name]: data})
    contents = inspect(data, name, Options())
    entries = contents.entries
    changed = [entry if _is_a_name(name, entry) else entry._replace(text=f"{entry.text} new") for entry in entries]
    filled = fill(data, name, Options(), changed)
    try:
        assert sorted(inspect(filled, name, _as_before(filled, contents.encoding)).entries) == sorted(changed)
    except Refused as refusal:
        raise AssertionError("a file that was filled in must be readable") from refusal


TARGET = Target(
    read_and_fill,
    (Refused,),
    [
        *((name, text.encode()) for name, text in _FILES.items() for _ in range(2)),
        *((name, _PARTS[part]) for name, part in _MUTABLE.items()),
        ("all.xlsx", _zipped(_PARTS)),
    ],
    _WORDS.encode().split(),
)
