"""Each format gives the entries that a translator would expect."""

import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
import xlsxwriter

from examples.translations.formats import Options, Refused, inspect, read


def entries(name, text, locale=None):
    return [tuple(entry) for entry in read(text.encode(), name, locale)]


def texts(name, text):
    return {key: text for key, _, text in entries(name, text)}


@pytest.mark.parametrize(
    ("name", "locale"),
    [
        ("pl.json", "pl"),
        ("app.PL.JSON", "pl"),
        ("messages_pt_br.json", "pt-BR"),
        ("zh-hant-tw.json", "zh-Hant-TW"),
        ("pl (1).json", "pl"),
        ("locales/cs/common.json", "cs"),
        ("locales/cs/how-to.json", "cs"),
        ("en/messages_pl.json", "pl"),
        ("messages_it_CH.json", "it-CH"),
        ("en-to-pl.json", "pl"),
    ],
)
def test_the_locale_comes_from_the_name(name, locale):
    assert entries(name, '{"a": "b"}') == [("a", locale, "b")]


def test_the_files_own_locale_beats_the_argument_which_beats_the_name():
    assert entries("pl.json", '{"a": "b"}', "cs") == [("a", "cs", "b")]
    assert entries("pl.json", '{"de": {"a": "b"}, "fr": {"a": "c"}}', "cs") == [("a", "de", "b"), ("a", "fr", "c")]


def test_json():
    document = '{"no": "Nie", "a": {"b": 1.10, "c": [null, true]}, "todo": "", "no": "Nie"}'
    assert texts("pl.json", document) == {"no": "Nie", "a.b": "1.10", "a.c[1]": "true"}


@pytest.mark.parametrize(
    ("name", "document"),
    [
        (
            "_locales/pl/messages.json",
            {"hi": {"message": "Hej", "description": "A", "placeholders": {"n": {"a": "b"}}}},
        ),
        ("pl.json", {"$schema": "a.json", "hi": {"defaultMessage": "Hej", "description": "A greeting"}}),
        ("app.arb", {"@@locale": "pl", "hi": "Hej", "@hi": {"description": "A greeting"}}),
    ],
)
def test_remarks_for_translators_are_no_translations(name, document):
    assert entries(name, json.dumps(document)) == [("hi", "pl", "Hej")]


def test_a_description_among_ordinary_keys_is_a_translation():
    document = '{"a": {"message": "b", "description": "c"}, "title": "d"}'
    assert texts("pl.json", document) == {"a.message": "b", "a.description": "c", "title": "d"}


def test_yaml_scalars_stay_text():
    document = "no:\n  yes: no\n  010: 1.10\n  day: 2024-01-02\n  gone: ~\n  said: 'null'\n  cat: {one: a, other: b}\n"
    assert entries("x.yml", document) == [
        ("yes", "no", "no"),
        ("010", "no", "1.10"),
        ("day", "no", "2024-01-02"),
        ("said", "no", "null"),
        ("cat.one", "no", "a"),
        ("cat.other", "no", "b"),
    ]


PO = r"""#, fuzzy
msgid ""
msgstr ""
"Language: pl_PL\n"
"PO-Revision-Date: some day\n"

msgid "Open"
msgstr "Otwarte"

msgctxt "verb"
msgid "Open"
msgstr ""
"Otwórz \"to\"\n"
"teraz"

#, c-format, fuzzy
#| msgid "Shut"
msgid "Close"
msgstr "Zgadnięte"

msgid "Untranslated"
msgstr ""

#, fuzzy
#~| msgid "Older"
#~ msgid "Old"
#~ msgstr "Stare"

msgid "%d file"
msgid_plural "%d files"
msgstr[0] "%d plik"
msgstr[1] "%d pliki"
msgstr[2] "%d plików"
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_po(newline):
    assert entries("x.po", PO.replace("\n", newline)) == [
        ("Open", "pl-PL", "Otwarte"),
        ("verb␄Open", "pl-PL", 'Otwórz "to"\nteraz'),
        ("%d file.one", "pl-PL", "%d plik"),
        ("%d file.few", "pl-PL", "%d pliki"),
        ("%d file.many", "pl-PL", "%d plików"),
    ]


@pytest.mark.parametrize(
    ("locale", "rule", "keys"),
    [
        ("ja", "nplurals=1; plural=0;", ["a.other"]),
        ("ja", "nplurals=1; plural=0;", ["a.other", "a[1]"]),
        ("en", "nplurals=2; plural=n == 1;", ["a.other", "a.one"]),
        ("cs", "nplurals=4; plural=n==1 ? 0 : n>=2 && n<=4 ? 1 : 3;", ["a.one", "a.few", "a.many", "a.other"]),
        ("ja", "nplurals=2; plural=n != 1;", ["a[0]", "a[1]"]),
        ("en", "nplurals=2; plural=n / 0;", ["a[0]", "a[1]"]),
    ],
)
def test_po_forms_are_named_by_the_files_own_rule(locale, rule, keys):
    forms = "".join(f'msgstr[{form}] "t{form}"\n' for form in range(len(keys)))
    document = f'msgid ""\nmsgstr "Plural-Forms: {rule}\\n"\nmsgid "a"\nmsgid_plural "as"\n{forms}'
    assert texts(f"{locale}.po", document) == {key: f"t{form}" for form, key in enumerate(keys)}


def test_po_with_a_very_long_obsolete_message():
    obsolete = '#~ msgid "old"\n#~ msgstr ""\n' + '#~ "a line"\n' * 50_000
    assert texts("pl.po", obsolete + 'msgid "a"\nmsgstr "b"\n') == {"a": "b"}


def test_xliff_1():
    document = """<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2">
    <file original="menu" source-language="en" target-language="cs"><body><group>
      <trans-unit id="title"><source>Menu</source><target state="new">Menu</target></trans-unit>
      <trans-unit id="7" resname="hi">
        <source>Hi <g id="1">you</g><x id="2" equiv-text="{n}"/></source>
        <target><mrk mtype="seg">Ahoj <ph id="1">&lt;br&gt;</ph><x id="3"/>!</mrk></target>
      </trans-unit></group></body></file>
    <file original="help" source-language="en" target-language="cs"><body>
      <trans-unit id="title"><source>Help</source><alt-trans><target>Návrh</target></alt-trans></trans-unit>
    </body></file></xliff>"""
    assert entries("x.xlf", document) == [
        ("menu:title", "en", "Menu"),
        ("hi", "en", 'Hi <g id="1">you</g>{n}'),
        ("hi", "cs", 'Ahoj <br><x id="3"/>!'),
        ("help:title", "en", "Help"),
    ]


def test_xliff_2():
    document = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en" trgLang="de"><file>
    <unit id="a">
      <segment><source>One.</source><target order="3">Eins.</target></segment>
      <ignorable><source> </source></ignorable>
      <segment><source>Two.</source><target order="1">Zwei.</target></segment></unit>
    <unit id="b"><originalData><data id="s">[b]</data><data id="e">[/b]</data></originalData>
      <segment><source><pc id="1" dataRefStart="s" dataRefEnd="e">Go</pc><cp hex="0007"/></source></segment></unit>
    </file></xliff>"""
    assert entries("x.xliff", document) == [
        ("a", "en", "One. Two."),
        ("a", "de", "Zwei. Eins."),
        ("b", "en", "[b]Go[/b]\a"),
    ]


def test_tmx_keeps_every_translation_of_a_sentence():
    document = """<!DOCTYPE tmx SYSTEM "tmx14.dtd"><tmx><header srclang="EN-US"/><body>
    <tu><tuv xml:lang="DE"><seg>Ufer</seg></tuv><tuv xml:lang="EN-US"><seg>bank</seg></tuv></tu>
    <tu><tuv xml:lang="EN-US"><seg>bank</seg></tuv><tuv xml:lang="DE"><seg>Bank</seg></tuv></tu>
    <tu tuid="go"><tuv lang="de"><seg><bpt i="1">&lt;b></bpt>Los<ept i="1">&lt;/b></ept></seg></tuv></tu>
    </body></tmx>"""
    assert entries("x.tmx", document) == [
        ("bank", "de", "Ufer"),
        ("bank", "en-US", "bank"),
        ("bank #2", "en-US", "bank"),
        ("bank #2", "de", "Bank"),
        ("go", "de", "<b>Los</b>"),
    ]


@pytest.mark.parametrize(
    "document",
    [
        'key,en,pl\nhi,"Hi, you",Hej\n',
        "sep=;\r\nKEY;EN;PL\r\n;;\r\nhi;Hi, you;Hej\r\n\r\n",
        "Our texts, all of them\n\nkey\ten\tpl\t\nhi\tHi, you\tHej\t\n",
        'Languages,en,pl\nkey,en,pl\nhi,"Hi, you",Hej\nkey,en,pl\n',
        '"key", "en", "pl"\r"hi", "Hi, you", "Hej"\r',
        "No;Key;Description;English;Polski (pl);# who\n1;hi;A greeting;Hi, you;Hej;us\n2;later;;;;\n",
        "en;pl;String ID\nHi, you;Hej;hi\n",
        ";en;pl\nhi;Hi, you;Hej\n",
        "key;en;pl\n ; ; \nhi;Hi, you;Hej\n",
        '"Shop" texts\nkey;en;pl\nhi;Hi, you;Hej\n',
        "Klucz;en;pl\nhi;Hi, you;Hej\n",
        "key;English (master);pl - Polish\nhi;Hi, you;Hej\n",
        "key;en [source];Polish (target)\nhi;Hi, you;Hej\n",
        "key;locale;text\nhi;en;Hi, you\nhi;pl;Hej\n",
    ],
)
def test_csv_as_people_save_it(document):
    assert entries("x.csv", document) == [("hi", "en", "Hi, you"), ("hi", "pl", "Hej")]


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (";en;pl\n;cat;kot\n", [("cat", "en", "cat"), ("cat", "pl", "kot")]),
        ("key,id,no\nyes,Ya,Ja\n", [("yes", "id", "Ya"), ("yes", "no", "Ja")]),
        ("id,en\na,b\nkey,No\n", [("a", "en", "b"), ("key", "en", "No")]),
        ("key,value\na,b\n", [("a", "cs", "b")]),
        ("Source;Target\ncat;kočka\nit;to\n", [("cat", "cs", "kočka"), ("it", "cs", "to")]),
        ("source,target,locale\ncat,kot,pl\n", [("cat", "pl", "kot")]),
        ("Source,Target\nen,pl\ncat,kot\n", [("cat", "en", "cat"), ("cat", "pl", "kot")]),
        ('key,en\r\na,"b\r\nc"\r\n', [("a", "en", "b\nc")]),
        ('key,en\na,"say \\"b\\" \\\\ \\n"\n', [("a", "en", 'say "b" \\ \\n')]),
        ('key,en\na,"C:\\\\b\\"\n', [("a", "en", "C:\\\\b\\")]),
        ("key,en\na,=1+1\nb,'tis\n", [("a", "en", "=1+1"), ("b", "en", "'tis")]),
    ],
)
def test_csv_shapes_and_escapes(document, expected):
    assert entries("cs.csv", document) == expected


def test_a_column_may_name_a_region_or_script_in_words():
    header = "key,Portuguese (Brazil),English (UK),Chinese (Traditional),French (Canadian),de-AT (German)"
    found = entries("x.csv", f"{header}\na,b,c,d,e,f")
    assert [locale for _, locale, _ in found] == ["pt-BR", "en-GB", "zh-Hant", "fr-CA", "de-AT"]


@pytest.mark.parametrize(
    ("document", "columns", "header"),
    [
        ('hi,"Hi, you",Hej\n', "key,en,pl", None),
        ("hi;Hi, you;Hej\nlater;;\n", "key, English, pl", None),
        ("Hi, you\t7\thi\tHej\n", "en,#,key,pl", False),
        ("hi;en;Hi, you\nhi;pl;Hej\n", "key,locale,text", False),
        ("Our texts\nRef;Ours;Theirs\nhi;Hi, you;Hej\n", "key,en,pl", True),
        ("key;en;Theirs\nhi;Hi, you;Hej\n", "key,en,pl", None),
    ],
)
def test_the_user_may_name_the_columns(document, columns, header):
    options = Options(columns=tuple(columns.split(",")), header=header)
    assert inspect(document.encode(), "x.csv", options).entries == [("hi", "en", "Hi, you"), ("hi", "pl", "Hej")]


@pytest.mark.parametrize(
    ("document", "columns", "code", "remedy"),
    [
        ("hi,Hi,Hej", None, "no_header", "`columns`"),
        ("key,en,Theirs\nhi,Hi,Hej", None, "unknown_column", "`columns`"),
        ("name,Name,Nazwa\nhi,Hi,Hej", ("key", "en", "pl"), "ambiguous_header", "`header`"),
        ("hi,Hi,Hej", ("key", "en", "theirs"), "unknown_column", "key,en,pl"),
        ("hi,Hi,Hej", ("key", "en"), "unknown_column", "column 3"),
    ],
)
def test_a_table_that_is_unclear_is_refused_with_the_way_out(document, columns, code, remedy):
    with pytest.raises(Refused, match=remedy) as refusal:
        inspect(document.encode(), "x.csv", Options(columns=columns))
    assert refusal.value.code == code


def test_what_excel_saves_as_unicode_text():
    assert read("key\tpl\r\nturtle\tżółw\r\n".encode("utf-16"), "Book1.txt") == [("turtle", "pl", "żółw")]


def test_xlsx_reads_every_sheet():
    output = io.BytesIO()
    with xlsxwriter.Workbook(output) as book:
        book.add_worksheet().write_column("A1", ["Read me", "Fill in the Polish"])
        sheet = book.add_worksheet()
        sheet.write("B2", "Our texts")
        sheet.write_row("B4", ["Key", "PL"])
        sheet.write_row("B5", [" ", " "])
        sheet.write_row("B6", [404, 1.5])
        sheet.write("B7", "rich")
        sheet.write_rich_string("C7", "a\r\n", book.add_format({"bold": True}), "b")
        other = book.add_worksheet()
        other.write_row("A1", ["key", "cs"])
        other.write_row("A2", ["a", "č"])
    assert read(output.getvalue(), "x.XLSX") == [("404", "pl", "1.5"), ("rich", "pl", "a\r\nb"), ("a", "cs", "č")]


def test_the_command_prints_entries_or_one_line(tmp_path):
    def run(content):
        (tmp_path / "pl.json").write_text(content, encoding="utf-8")
        command = [sys.executable, "-m", "examples.translations.formats", tmp_path / "pl.json"]
        return subprocess.run(command, cwd=Path(__file__).parents[4], capture_output=True, encoding="utf-8")

    assert json.loads(run('{"a": "żółw"}').stdout) == [{"key": "a", "locale": "pl", "text": "żółw"}]
    refused = run("{")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert refused.stderr.startswith("malformed: ")
    assert refused.stderr.count("\n") == 1
