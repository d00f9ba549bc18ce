"""What cannot be read whole and safely is refused by name, and the message quotes nothing."""

import datetime
import io
import pickle
import zipfile

import pytest
import xlsxwriter

from examples.translations.formats import Entry, Refused, read, write
from tests.examples.translations.formats.workbooks import rewritten


def code_of(function, *arguments):
    with pytest.raises(Refused) as caught:
        function(*arguments)
    refusal = pickle.loads(pickle.dumps(caught.value))
    assert "secret" not in str(refusal)
    assert "\n" not in str(refusal)
    return refusal.code


CASES = [
    ("unknown_format", "pl.docx", "secret"),
    ("no_locale", "texts.json", '{"a": "secret"}'),
    (
        "no_locale",
        "x.xlf",
        '<xliff><file source-language="en"><trans-unit id="a"><target>secret</target></trans-unit></file></xliff>',
    ),
    ("unknown_locale", "x.csv", "key,locale,text\na,secret,b"),
    ("ambiguous_locale", "pl.json", '{"id": {"a": "secret"}}'),
    ("ambiguous_locale", "x.csv", "id,key,en\nsecret,a,b"),
    ("ambiguous_locale", "x.csv", "key,id,en\na,1,x\nb,2,y\nc,3,z"),
    ("xml_entity", "x.xlf", '<!DOCTYPE xliff [<!ENTITY a "secret">]><xliff>&a;</xliff>'),
    ("xml_entity", "x.tmx", '<!DOCTYPE tmx [<!ENTITY a SYSTEM "secret.txt">]><tmx>&a;</tmx>'),
    ("xml_entity", "x.tmx", '<!DOCTYPE tmx SYSTEM "tmx14.dtd"><tmx>&secret;</tmx>'),
    ("xml_entity", "x.tmx", "<tmx>&secret;</tmx>"),
    ("yaml_alias", "pl.yml", "a: &secret b\nc: *secret"),
    ("yaml_tag", "pl.yml", "a: !secret b"),
    ("yaml_tag", "pl.yml", "a: !!set {b, c}"),
    ("too_deep", "pl.json", '{"a":' * 40 + "1" + "}" * 40),
    ("too_deep", "pl.json", "[" * 500_000),
    ("too_deep", "pl.yml", "[" * 500_000),
    ("too_deep", "x.xlf", "<xliff>" * 100_000),
    ("duplicate_key", "pl.json", '{"secret": "a", "secret": "b"}'),
    ("duplicate_key", "pl.yml", "secret.a: b\nsecret:\n  a: c"),
    ("duplicate_key", "pl.po", 'msgid "secret"\nmsgstr "a"\nmsgid "secret"\nmsgstr "b"'),
    ("duplicate_key", "x.csv", "key,en\nsecret,a\nsecret,b"),
    ("missing_key", "x.csv", "key,en\n,secret"),
    ("bad_character", "pl.json", r'{"a": "secret\u0000"}'),
    ("bad_character", "pl.json", r'{"a": "secret\ud800"}'),
    ("no_header", "x.csv", "a,secret\nb,c"),
    ("no_header", "x.csv", "a,secret,b\nc,d,e\nkey,en,pl\nz,y,x"),
    ("unknown_column", "x.csv", "key,en,secret\na,b,c"),
    ("unknown_column", "x.csv", "key,en\na,Hello, secret"),
    ("malformed", "pl.po", " \n"),
    ("malformed", "pl.json", '{"a": secret}'),
    ("malformed", "pl.json", '["secret"]'),
    ("malformed", "pl.yml", "a: secret: b"),
    ("malformed", "x.xlf", '<xliff srcLang="en"><file><unit id="a"><source>secret</source></unit></file></xliff>'),
    ("malformed", "pl.yml", "a: {secret}"),
    ("malformed", "pl.yml", "a: {{secret}}"),
    ("malformed", "pl.po", 'msgid "a"\nmsgstr "secret\n'),
    ("malformed", "pl.po", 'msgid "a"\nmsgstr "b"\nmsgstr "secret"'),
    ("malformed", "pl.po", 'msgid "a"\nmsgstr "b"\nmsgid "secret"'),
    ("malformed", "x.csv", 'key,en\na,"secret\nb,c'),
    ("malformed", "x.csv", "key,en,pl\na,b,c\nd;secret;e"),
    ("malformed", "x.xlf", "<xliff><secret></xliff>"),
    ("malformed", "x.xlf", "<secret/>"),
    ("malformed", "x.xlsx", "secret"),
]


@pytest.mark.parametrize(("code", "name", "text"), CASES, ids=[f"{code}-{name}" for code, name, _ in CASES])
def test_text_files(code, name, text):
    assert code_of(read, text.encode(), name) == code


def workbook(*sheets, parts=()):
    output = io.BytesIO()
    with xlsxwriter.Workbook(output, {"default_date_format": "d-mmm"}) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    with zipfile.ZipFile(output, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in parts:
            archive.writestr(name, content)
    return output.getvalue()


TABLE = [["key", "en"], ["a", "b"]]


@pytest.mark.parametrize(
    ("code", "sheet"),
    [
        ("formula_cell", [*TABLE, ["c", '="secret"']]),
        ("not_text", [*TABLE, ["c", datetime.date(2024, 1, 2)]]),
        ("no_header", [["c", "secret"]]),
    ],
)
def test_workbook_cells(code, sheet):
    assert code_of(read, workbook(TABLE, sheet), "x.xlsx") == code


@pytest.mark.parametrize(
    ("code", "name", "piece", "times"),
    [
        ("macros", "xl/vbaProject.bin", b"secret", 1),
        ("macros", "xl/macrosheets/sheet1.xml", b"<a/>", 1),
        ("xml_entity", "xl/more.xml", b'<!DOCTYPE a [<!ENTITY b "secret">]><a>&b;</a>', 1),
        ("too_deep", "xl/more.xml", b"<a>", 100),
        ("archive_too_large", "xl/media/large.png", b"\0", 100 * 2**20),
    ],
)
def test_workbook_parts(code, name, piece, times):
    assert code_of(read, workbook(TABLE, parts=[(name, piece * times)]), "x.xlsx") == code


@pytest.mark.parametrize(
    ("code", "format", "entries"),
    [
        ("unknown_format", "tmx", []),
        ("several_locales", "po", [("a", "en", "secret"), ("a", "pl", "b")]),
        ("unknown_locale", "json", [("a", "secret", "b")]),
        ("duplicate_key", "json", [("a", "en", "secret"), ("a", "en", "b")]),
        ("unwritable", "csv", [("secret", "en", "")]),
        ("unwritable", "po", [("a", "en", "secret\x01")]),
        ("unwritable", "xliff", [("a", "en", "secret\a")]),
        ("unwritable", "xlsx", [("a", "en", "secret" * 6000)]),
    ],
)
def test_writing(code, format, entries):
    assert code_of(write, [Entry(*entry) for entry in entries], format) == code


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'r="B2"', b'r="D2"'),
        (b'r="B2"', b'r="C2"'),
        (b'r="A3"', b'r="A2"'),
        (b'r="C3"', b'r="C4"'),
        (b'<row r="3"', b'<row r="2"'),
        (b'</row><row r="3">', b""),
    ],
)
def test_a_workbook_whose_cells_are_out_of_place(old, new):
    sound = write([Entry(key, locale, "secret") for key in "ab" for locale in ("en", "pl")], "xlsx")
    assert code_of(read, rewritten(sound, old, new), "x.xlsx") == "malformed"
