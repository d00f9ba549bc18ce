"""An imported file comes back as it was, but for the texts that were changed."""

import io
import json
import random
import zipfile

import openpyxl
import pytest
import xlsxwriter
import yaml

from examples.translations.formats import FORMATS, Options, Refused, fill, format_of, inspect, join_yaml, read, write
from tests.examples.translations.formats.test_writing import awkward_entries
from tests.examples.translations.formats.workbooks import rewritten


def filled(name, document, changes, locales=(), **options):
    """`changes` has texts by key and locale. None removes one."""
    data = document if isinstance(document, bytes) else document.encode()
    texts = {(key, locale): text for key, locale, text in inspect(data, name, Options(**options)).entries} | changes
    result = fill(data, name, Options(**options), [(*place, text) for place, text in texts.items() if text], locales)
    return result if isinstance(document, bytes) else result.decode()


def replaced(document, *pairs):
    for old, new in pairs:
        assert document.count(old) == 1, old
        document = document.replace(old, new)
    return document


ANGULAR = """<?xml version="1.0" encoding="UTF-8" ?>
<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">
  <file source-language="en" target-language="de" datatype="plaintext" original="ng2.template">
    <body>
      <!-- Grüße -->
      <trans-unit id="hi" datatype="html">
        <source>Hello <x id="N" equiv-text="{{ name }}"/></source>
        <target>Hallo <x id="N" equiv-text="{{ name }}"/></target>
        <note priority="1" from="description">A greeting</note>
      </trans-unit>
      <trans-unit id="bold">
        <source><g id="1">Pay</g> <x id="A" equiv-text="t"/><ph id="2">&lt;br&gt;</ph></source>
        <target state="new"/>
      </trans-unit>
      <trans-unit id="bye">
        <source>Bye</source>
        <note>At the end</note>
      </trans-unit>
    </body>
  </file>
</xliff>
"""
SEGMENTS = """<x:xliff xmlns:x="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en" trgLang="de"><x:file id="f">
<x:unit id="a"><x:originalData><x:data id="s">[b]</x:data><x:data id="e">[/b]</x:data></x:originalData>
<x:segment><x:source><x:pc id="1" dataRefStart="s" dataRefEnd="e">One</x:pc>.</x:source><x:target order="3">Eins.</x:target></x:segment>
<x:ignorable><x:source> </x:source></x:ignorable>
<x:segment><x:source>Two.</x:source><x:target order="1">Zwei.</x:target></x:segment></x:unit>
</x:file></x:xliff>"""  # noqa: E501
PO = r"""# The shop's texts
msgid ""
msgstr ""
"Language: pl\n"
"Content-Type: text/plain; charset=UTF-8\n"
"Plural-Forms: nplurals=3; plural=n==1 ? 0 : n%10>=2 && n%10<=4 && (n%100<10 || n%100>=20) ? 1 : 2;\n"

#. Below the list
#: list.c:7
#, c-format
msgid "One file"
msgid_plural "%d files"
msgstr[0] "Jeden plik"
msgstr[1] "%d pliki"
msgstr[2] ""
"%d plików"

#, fuzzy, no-wrap
#| msgid "Shut"
msgctxt "door"
msgid "Close"
msgstr "Zgadnięte"

msgid "Later"
msgstr ""

#~ msgid "Old"
#~ msgstr "Stare"

#~ msgid "Older"
#~ msgstr "Starsze"
"""
RAILS = """---
pl:
  # Żadnych spacji
  number:
    precision: 2  # digits
    significant: false
    delimiter: ""
  order:
  - :day
  - :month
  months: [~, sty]
  help: |
    Dwie
    linie
  todo:
"""
NESTED = (
    '{\n\t"hello": "Cze\\u015b\\u0107",\n\t"menu": {\n\t\t"size": 1.10,\n\t\t"todo": ""\n\t},\n\t"tips": ["a"]\n}\n'
)
EXTENSION = '{"hi": {"message": "Hej $N$", "description": "A greeting", "placeholders": {"n": {"content": "$1"}}}}'
TABLE = 'Our texts\r\nKey;Comment;English (master);pl\r\nhi;"Say ""hi""";Hi;Hej\r\n\r\nsale;;-5%\r\n'
MEMORY = """<tmx version="1.4"><header srclang="en"/><body>
<tu><prop type="a">b</prop><tuv xml:lang="en"><seg>Go</seg></tuv>
<tuv xml:lang="de"><seg><bpt i="1">&lt;b></bpt>Los<ept i="1">&lt;/b></ept></seg></tuv></tu>
</body></tmx>"""
FILES = {
    "a.xlf": ANGULAR,
    "b.xlf": SEGMENTS,
    "pl.po": PO,
    "pl.yml": RAILS,
    "pl.json": NESTED,
    "messages.pl.json": EXTENSION,
    "a.csv": TABLE,
    "a.tmx": MEMORY,
}


@pytest.mark.parametrize("name", FILES)
def test_with_no_edit_the_file_is_the_same(name):
    assert filled(name, FILES[name], {}) == FILES[name]


def test_xliff_keeps_its_placeholders_and_notes():
    shown = {(key, locale): text for key, locale, text in read(ANGULAR.encode(), "a.xlf")}
    assert shown["hi", "de"] == "Hallo {{ name }}"
    assert shown["bold", "en"] == '<g id="1">Pay</g> <x id="A" equiv-text="t"/><br>'
    changes = {
        ("hi", "de"): "{{ name }} & Co",
        ("bold", "de"): '<x id="A" equiv-text="t"/> <g id="1">Jetzt <i></g><br>',
        ("bye", "de"): "Tschüss",
    }
    assert filled("a.xlf", ANGULAR, changes) == replaced(
        ANGULAR,
        ('Hallo <x id="N" equiv-text="{{ name }}"/>', '<x id="N" equiv-text="{{ name }}"/> &amp; Co'),
        (
            '<target state="new"/>',
            '<target state="translated"><x id="A" equiv-text="t"/> <g id="1">Jetzt &lt;i&gt;</g>'
            '<ph id="2">&lt;br&gt;</ph></target>',
        ),
        ("Bye</source>", "Bye</source>\n        <target>Tschüss</target>"),
    )


def test_a_tag_without_its_pair_is_refused():
    with pytest.raises(Refused, match="without its pair"):
        filled("a.xlf", ANGULAR, {("bold", "de"): '<g id="1">Jetzt'})


def test_an_edit_of_one_segment_leaves_the_others():
    assert filled("b.xlf", SEGMENTS, {("a", "de"): "Zwei. [b]Eins[/b]!"}) == replaced(
        SEGMENTS, ("Eins.", '<x:pc id="1" dataRefStart="s" dataRefEnd="e">Eins</x:pc>!')
    )


def test_a_plain_xliff_file_has_tags_as_tags():
    assert b'<source><g id="1">a &lt; b</g></source>' in write([("k", "en", '<g id="1">a < b</g>')], "xliff")


def test_po_keeps_plurals_comments_flags_and_what_is_untranslated():
    changes = {("One file.few", "pl"): "%d zbiory", ("door␄Close", "pl"): "Zamknij", ("Old", "pl"): "Znów\ntu"}
    assert filled("pl.po", PO, changes) == replaced(
        PO,
        ("%d pliki", "%d zbiory"),
        ('#, fuzzy, no-wrap\n#| msgid "Shut"', "#, no-wrap"),
        ("Zgadnięte", "Zamknij"),
        ('#~ msgid "Old"\n#~ msgstr "Stare"\n\n', ""),
        ('"Starsze"\n', '"Starsze"\n\nmsgid "Old"\nmsgstr ""\n"Znów\\n"\n"tu"\n'),
    )


def test_yaml_keeps_its_types_and_comments():
    changes = {"number.precision": "3", "order[0]": ":year", "help": "no", "todo": "1,000", "number.unit": "zł"}
    changes |= {"months[2]": "lut", "number.significant": None}
    assert filled("pl.yml", RAILS, {(key, "pl"): text for key, text in changes.items()}) == replaced(
        RAILS,
        ("precision: 2", "precision: 3"),
        ("    significant: false\n", ""),
        ('delimiter: ""', 'delimiter: ""\n    unit: zł'),
        (":day", ":year"),
        ("sty]", "sty, lut]"),
        ("|\n    Dwie\n    linie", '"no"'),
        ("todo:", 'todo: "1,000"'),
    )


@pytest.mark.parametrize("document", ["pl:\r\r\n  g:\r\r\n    x: a\r\r\n", "pl:\n  g:\r    x: |\n      a\n"])
def test_a_new_yaml_key_is_indented_whatever_ends_the_lines(document):
    assert yaml.safe_load(filled("pl.yml", document, {("g.z", "pl"): "b"}))["pl"]["g"]["z"] == "b"


@pytest.mark.parametrize("end", ["\x85", "\u2028", "\u2029"])
def test_yaml_is_filled_whichever_of_its_line_breaks_it_has(end):
    document = "pl:\n  g:\n    a: |-\n      A\n    b: B # note\n    c: C\n  h: H\n".replace("\n", end)
    changes = {("g.a", "pl"): "new", ("g.b", "pl"): "", ("g.z", "pl"): "Z"}
    expected = {"pl": {"g": {"a": "new", "c": "C", "z": "Z"}, "h": "H"}}
    assert yaml.safe_load(filled("pl.yml", document, changes)) == expected


@pytest.mark.parametrize(
    ("document", "changes", "expected"),
    [
        ("a: |\n  one\nb: B", {("b", "pl"): None}, {"a": "one\n"}),
        ("a: >\n  one", {("b", "pl"): "B"}, {"a": "one", "b": "B"}),
        ("a: |+\n  one\nb: B\n\nc: C\n", {("b", "pl"): None}, {"a": "one\n", "c": "C"}),
    ],
)
def test_a_yaml_block_keeps_its_last_line_breaks_when_what_follows_changes(document, changes, expected):
    assert yaml.safe_load(filled("pl.yml", document, changes)) == expected


def test_a_yaml_comment_that_touches_a_quote_stays_a_comment():
    assert filled("pl.yml", "a: 'x'# note\n", {("a", "pl"): "new"}) == "a: new # note\n"


def test_an_ascii_file_with_a_control_character_is_filled_in_utf_8():
    document = '{"a": "Otw\x7frz", "b": "x"}'
    assert filled("pl.json", document, {("b", "pl"): "é"}) == replaced(document, ('"x"', '"é"'))


def test_yaml_files_of_several_locales_join_with_their_types():
    joined = join_yaml({"pl": RAILS.encode(), "no": b"precision: 1\n"})
    assert yaml.safe_load(joined) == yaml.safe_load(RAILS) | {"no": {"precision": 1}}


def test_json_keeps_its_shape():
    assert filled("pl.json", '{"hello": "Cześć"}', {("hello", "pl"): "Hej"}) == '{"hello": "Hej"}'
    assert filled("pl.json", '{"a.b": "c"}', {("a.d", "pl"): "e"}) == '{"a.b": "c", "a.d": "e"}'
    changes = {("menu.size", "pl"): "2", ("menu.file.open", "pl"): "Otwórz", ("tips[0]", "pl"): None}
    assert filled("pl.json", NESTED, changes) == replaced(
        NESTED,
        ("1.10", "2"),
        ('""', '"",\n\t\t"file": {\n\t\t\t"open": "Otwórz"\n\t\t}'),
        (',\n\t"tips": ["a"]', ""),
    )


def test_an_extension_keeps_its_descriptions():
    changes = {("hi", "pl"): "Witaj $N$", ("bye", "pl"): "Pa", ("hi.description", "pl"): "as 0.1 stored it"}
    expected = json.loads(EXTENSION.replace("Hej", "Witaj")) | {"bye": {"message": "Pa"}}
    assert json.loads(filled("messages.pl.json", EXTENSION, changes)) == expected


def test_csv_keeps_its_title_separator_and_other_columns():
    changes = {("hi", "pl"): "Hej;\nty", ("sale", "pl"): "=1", ("new", "en"): "New"}
    assert filled("a.csv", TABLE, changes) == replaced(
        TABLE, ("Hej", '"Hej;\r\nty"'), ("-5%\r\n", '-5%;"\'=1"\r\n"new";;"New";\r\n')
    )


def test_csv_whose_rows_end_as_a_script_on_windows_ends_them():
    document = 'key,en\r\r\na,One\r\r\nb,"Two\r\nlines"\r\r\nc,Three\r\r\n'
    assert filled("a.csv", document, {("c", "en"): "3rd"}) == replaced(document, ("Three", '"3rd"'))


def test_csv_keeps_its_way_of_escaping():
    document = 'key,en\na,"say \\"b\\""\nc,d'
    assert filled("a.csv", document, {("c", "en"): '"\\'}) == document[:-1] + '"\\"\\\\"'


@pytest.mark.parametrize("cell", ["-5", "=A1", "== Title ==", "+48 22", "@you", "- 2 file(s)", "'=SUM(A1)"])
def test_a_csv_cell_that_was_not_edited_stays_as_it_was(cell):
    assert filled("a.csv", f"key,en\na,{cell}\nb,B\n", {("b", "en"): "-6"}) == f'key,en\na,{cell}\nb,"-6"\n'


@pytest.mark.parametrize("cell", ["@SUM(A1)", "=1+WEBSERVICE(B1)", "=cmd|' /c calc'!A0"])
def test_a_csv_cell_that_calls_something_goes_out_as_text(cell):
    assert filled("a.csv", f"key,en\na,{cell}\n", {}) == f'key,en\na,"\'{cell}"\n'


TERM = 'Kup <mrk mtype="protected">Acme</mrk> i <x id="1"/> teraz'
MARKED = '<mrk mtype="seg" mid="1">Raz.</mrk> <mrk mtype="seg" mid="2">Dwa.</mrk>'


@pytest.mark.parametrize(
    ("old", "text", "new"),
    [
        (TERM, 'Weź "Acme" & <x id="1"/>', 'Weź "<mrk mtype="protected">Acme</mrk>" &amp; <x id="1"/>'),
        (TERM, 'Kup Akme i <x id="1"/> teraz', TERM.replace("Acme", "Akme")),
        (MARKED, "No raz. Dwa, trzy.", MARKED.replace("Raz", "No raz").replace("Dwa", "Dwa, trzy")),
        ('<mrk mtype="seg">Tak</mrk>', "O! Tak!", '<mrk mtype="seg">O! Tak!</mrk>'),
        ('a <sm id="s"/>b<em startRef="s"/>', "c a b", 'c a <sm id="s"/>b<em startRef="s"/>'),
        ('<g id="1"><mrk>a</mrk></g> b', '<g id="1">c</g> d', '<g id="1"><mrk>c</mrk></g> d'),
        ('<mrk>a <g id="1">b</g> c</mrk> d', 'a <g id="1">b c d</g>', 'a <g id="1">b c d</g>'),  # they would cross
    ],
)
def test_an_edited_text_keeps_its_annotations(old, text, new):
    unit = '<trans-unit id="a"><source>A</source><target>{}</target></trans-unit>'
    document = f'<xliff><file source-language="en" target-language="pl"><body>{unit}</body></file></xliff>'
    assert filled("a.xlf", document.format(old), {("a", "pl"): text}) == document.format(new)


@pytest.mark.parametrize("document", ["hi,Hej\nbye,Pa\n", "hi;Hej\r\nbye;Pa\r\n", "hi\tHej\nbye\tPa"])
def test_two_columns_of_a_known_locale_need_no_header(document):
    assert read(document.encode(), "pl.csv") == [("hi", "pl", "Hej"), ("bye", "pl", "Pa")]
    assert filled("pl.csv", document, {("bye", "pl"): "Cześć"}) == document.replace("Pa", '"Cześć"')


def test_sheets_named_for_locales_need_no_header():
    workbook = openpyxl.Workbook()
    for locale, text in ("pl", "Hej"), ("de", "Hallo"):
        workbook.create_sheet(locale).append(["hi", text])
    workbook.save(saved := io.BytesIO())
    assert read(saved.getvalue(), "a.xlsx") == [("hi", "pl", "Hej"), ("hi", "de", "Hallo")]


@pytest.mark.parametrize(("document", "code"), [("hi,Hi,Hej", "no_header"), ("key,Theirs\nhi,Hej", "ambiguous_header")])
def test_a_known_locale_does_not_settle_every_table(document, code):
    with pytest.raises(Refused) as refusal:
        read(document.encode(), "pl.csv")
    assert refusal.value.code == code


def test_a_table_without_a_header_gets_none():
    assert filled("a.csv", "hi,Hi,Hej\n", {("hi", "pl"): "Pa"}, columns=("key", "en", "pl")) == 'hi,Hi,"Pa"\n'


def test_a_workbook_with_a_sheet_for_each_locale():
    with xlsxwriter.Workbook(output := io.BytesIO()) as book:
        for title, text in ("English", "Hi"), ("Polski", "Hej"):
            sheet = book.add_worksheet(title)
            sheet.write_row("A1", ["key", "value"])
            sheet.write_row("A2", ["hi", text], book.add_format({"bold": True}))
            sheet.insert_textbox("D2", "Ask before you change this")
    data = output.getvalue()
    assert read(data, "a.xlsx") == [("hi", "en", "Hi"), ("hi", "pl", "Hej")]
    assert filled("a.xlsx", data, {}) == data

    edited = filled("a.xlsx", data, {("hi", "pl"): "=1", ("bye", "pl"): "Pa"})
    sheet = openpyxl.load_workbook(io.BytesIO(edited))["Polski"]
    assert list(sheet.values) == [("key", "value"), ("hi", "=1"), ("bye", "Pa")]
    assert (sheet["B2"].data_type, sheet["B2"].font.bold) == ("s", True)
    old, new = (zipfile.ZipFile(io.BytesIO(each)) for each in (data, edited))
    assert [name for name in old.namelist() if old.read(name) != new.read(name)] == ["xl/worksheets/sheet2.xml"]


def odd_workbook(old, new):
    return rewritten(write([("a", "en", "Open"), ("a", "pl", "Otwórz")], "xlsx"), old, new)


# SheetJS declares this in every workbook.
UNUSED_TYPE = b'<Default Extension="bin" ContentType="application/vnd.ms-excel.sheet.binary.macroEnabled.main"/>'


@pytest.mark.parametrize(("old", "new"), [(b'<row r="2"', b'<row r="2.0"'), (b"</Types>", UNUSED_TYPE + b"</Types>")])
def test_a_workbook_from_another_writer(old, new):
    edited = filled("x.xlsx", odd_workbook(old, new), {("a", "pl"): "Zamknij"})
    assert read(edited, "x.xlsx") == [("a", "en", "Open"), ("a", "pl", "Zamknij")]


def test_a_type_with_macros_is_refused_once_a_part_has_it():
    with zipfile.ZipFile(data := io.BytesIO(odd_workbook(b"</Types>", UNUSED_TYPE + b"</Types>")), "a") as archive:
        archive.writestr("xl/more.BIN", b"")
    with pytest.raises(Refused, match="has macros"):
        read(data.getvalue(), "x.xlsx")


@pytest.mark.parametrize("comment", [b"", b"<!-- \xb3 -->"])
def test_a_sheet_in_another_encoding_is_not_filled_in(comment):
    data = odd_workbook(b"<worksheet ", b'<?xml version="1.0" encoding="ISO-8859-2"?>' + comment + b"<worksheet ")
    with pytest.raises(Refused, match="not in UTF-8"):
        filled("x.xlsx", data, {("a", "pl"): "Żółć"})


@pytest.mark.parametrize("kept", [[], ["A1:C1", "B4:C4"]])
def test_merged_cells_that_would_hide_a_text_are_split(kept):
    with xlsxwriter.Workbook(output := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for cells in [*kept, "B3:C3", "A5:C6"]:
            sheet.merge_range(cells, "")
        for number, row in enumerate([["Shop"], ["key", "en", "pl"], ["ok", "OK"], ["no", "No"]]):
            sheet.write_row(number, 0, row)
    edited = filled("a.xlsx", output.getvalue(), {("ok", "pl"): "Tak", ("no", "en"): "Nope", ("hi", "pl"): "Hej"})
    sheet = openpyxl.load_workbook(io.BytesIO(edited)).active
    assert list(sheet.values)[2:5] == [("ok", "OK", "Tak"), ("no", "Nope", None), ("hi", None, "Hej")]
    assert sorted(map(str, sheet.merged_cells.ranges)) == kept
    xml = zipfile.ZipFile(io.BytesIO(edited)).read("xl/worksheets/sheet1.xml")
    assert b'<mergeCells count="2">' in xml if kept else b"mergeCells" not in xml  # Excel refuses an empty list


def test_tmx():
    assert filled("a.tmx", MEMORY, {("Go", "de"): "<b>Auf</b>!"}) == replaced(
        MEMORY, ("Los", "Auf"), ("</ept>", "</ept>!")
    )


def test_a_file_serves_for_a_new_locale():
    assert filled("pl.json", NESTED, {("hello", "cs"): "Ahoj"}, ["cs"]) == (
        '{\n\t"hello": "Ahoj",\n\t"menu": {\n\t\t"todo": ""\n\t}\n}\n'
    )
    assert filled("pl.yml", "pl:\n  a: 1\n  b: c\n", {("a", "no"): "2"}, ["no"]) == '"no":\n  a: 2\n'
    assert filled("a.csv", "key,en\na,b\n", {("a", "cs"): "c"}, ["en", "cs"]) == 'key,en,"cs"\na,b,"c"\n'

    french = filled("a.xlf", ANGULAR, {("hi", "fr"): "Salut {{ name }}"}, ["fr"])
    assert french == replaced(ANGULAR, ('"de"', '"fr"'), ("Hallo", "Salut"), ('\n        <target state="new"/>', ""))

    japanese = filled("pl.po", PO, {("One file.other", "ja"): "%d 個"}, ["ja"])
    assert '#, c-format\nmsgid "One file"\nmsgid_plural "%d files"\nmsgstr[0] "%d 個"\n\n' in japanese
    assert "nplurals=1" in japanese
    assert read(japanese.encode(), "x.po") == [("One file.other", "ja", "%d 個")]
    assert "Zgadnięte" not in japanese


@pytest.mark.parametrize(
    ("name", "locales"), [("pl.json", "pl cs"), ("pl.po", "pl cs"), ("a.xlf", "de cs"), ("a.csv", "pl")]
)
def test_a_file_that_cannot_hold_the_locales_says_so(name, locales):
    with pytest.raises(Refused) as refusal:
        filled(name, FILES[name], {("a", "cs"): "b"}, locales.split())
    assert refusal.value.code == "other_locales"


def check_random_edits(rng, name, data, format):
    """Texts are changed, removed and added. Sources stay, since in XLIFF and TMX other texts depend on them."""
    contents = inspect(data, name, Options())
    texts = {(key, locale): text for key, locale, text in contents.entries}
    fixed = {contents.entries[0].locale} if format in ("xliff", "tmx") else set()
    locales = [locale for locale in contents.locales if locale not in fixed]
    others = awkward_entries(rng, "xliff")
    for key, _, text in others if locales else []:
        place = rng.choice([key, *rng.choices(contents.keys, k=2)]), rng.choice(locales)
        texts[place] = rng.choice([text, text, None])
    entries = sorted((*place, text) for place, text in texts.items() if text)
    assert sorted(read(fill(data, name, Options(), entries), name)) == entries


@pytest.mark.parametrize("format", FORMATS)
def test_any_edit_of_any_export_reads_back(format):
    for seed in range(15 if format == "xlsx" else 100):
        if entries := awkward_entries(rng := random.Random(seed), format):
            check_random_edits(rng, f"x.{format}", write(entries, format), format)


@pytest.mark.parametrize("name", FILES)
def test_any_edit_of_these_files_reads_back(name):
    for seed in range(40):
        check_random_edits(random.Random(seed), name, FILES[name].encode(), format_of(name))


def test_a_table_whose_rows_and_cells_break_lines_differently_keeps_a_new_text_as_it_is():
    table = 'key,pl\r\na,"x\ny"\r\nb,z\r\n'  # as Excel saves it
    assert filled("x.csv", table, {("b", "pl"): "one\ntwo"}) == replaced(table, ("z", '"one\ntwo"'))
