"""Files that were saved in another encoding."""

import io

import pytest
from babel.messages.pofile import read_po

from examples.translations.formats import Entry, Options, Refused, fill, inspect, read, write

TEXTS = {
    "pl": [
        "Wystąpił błąd podczas łączenia",
        "Nieprawidłowa wartość źródłowa",
        "Usuń zaznaczoną część",
        "Środa",
        "Wyślij",
    ],
    "cs": ["Při ukládání došlo k chybě", "Zadejte příliš dlouhé heslo", "Šťastný nový uživatel", "Čeština", "Zpět"],
    "fr": ["Une erreur s'est produite à la création", "Paramètres généraux", "Fenêtre déjà fermée", "Français", "Où"],
    "de": ["Die Größe ist ungültig", "Änderungen übernehmen", "Möchten Sie die Datei löschen?", "Schließen", "März"],
    "ja": ["保存中にエラーが発生しました", "パスワードを入力してください", "ファイルを削除しますか", "表示", "設定"],
}
LEGACY = [
    *[(locale, encoding) for locale in ("pl", "cs") for encoding in ("cp1250", "iso8859-2")],
    *[(locale, encoding) for locale in ("fr", "de") for encoding in ("cp1252", "latin-1")],
    *[("ja", encoding) for encoding in ("cp932", "euc-jp")],
]
UNICODE = [("pl", encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")]


def saved(entries, format, encoding):
    text = write(entries, format).decode("utf-8-sig")
    return text.replace("UTF-8", encoding).replace("\n", "\r\n").encode(encoding)


def refusal_of(data, name, **options):
    with pytest.raises(Refused) as refusal:
        inspect(data, name, Options(**options))
    assert "`encoding`" in str(refusal.value)
    return refusal.value.code


@pytest.mark.parametrize("format", ["json", "yaml", "po", "xliff", "csv"])
def test_a_file_saved_in_another_encoding(format):
    for locale, encoding in LEGACY + UNICODE:
        entries = [Entry(f"k{number}", locale, text) for number, text in enumerate(TEXTS[locale])]
        assert read(saved(entries, format, encoding), f"x.{format}") == entries, encoding


def test_utf8_that_is_cut_short_is_refused():
    with pytest.raises(Refused) as refusal:
        read("key,fr\na,Paramètres généraux\nb,Fenêtre fermée\nz,café".encode()[:-1], "x.csv")
    assert refusal.value.code == "unknown_encoding"


@pytest.mark.parametrize("locale", TEXTS)
def test_utf8_with_a_row_pasted_in_another_encoding_is_refused(locale):
    rows = "".join(f"k{number},{text}\n" for number, text in enumerate(TEXTS[locale]))
    data = f"key,{locale}\n{rows}".encode() + "z,café noir\n".encode("cp1252")
    assert refusal_of(data, "x.csv") == "ambiguous_encoding"


def test_an_accent_far_into_the_file_counts():
    filler = "".join(f"k{number},{'plain text ' * 100}\n" for number in range(300))
    assert read(f"key,pl\n{filler}z,żółw\n".encode(), "x.csv")[-1].text == "żółw"


PO = '# A comment\nmsgid ""\nmsgstr ""\n"Content-Type: text/plain; charset={}\\n"\n\nmsgid "a"\nmsgstr "{}"\n'
TMX = '<?xml version="1.0" encoding="{}"?><tmx><tu tuid="a"><tuv xml:lang="ca"><seg>{}</seg></tuv></tu></tmx>'
DECLARING = pytest.mark.parametrize(("name", "document"), [("ca.po", PO), ("ca.tmx", TMX)], ids=["po", "xml"])


@DECLARING
@pytest.mark.parametrize(
    ("encoding", "word"),
    [("ISO-8859-1", "Bàsic"), ("ISO-8859-13", "Bąsic"), ("KOI8-R", "Да"), ("KOI8-U", "Їжа"), ("Shift_JIS", "表")],
)
def test_a_declared_encoding_is_obeyed_and_kept(name, document, encoding, word):
    data = document.format(encoding, word).encode(encoding)
    assert read(data, name) == [("a", "ca", word)]
    assert fill(data, name, Options(), [("a", "ca", word * 2)]) == document.format(encoding, word * 2).encode(encoding)


@DECLARING
def test_an_edit_that_the_encoding_lacks_makes_the_file_utf8(name, document):
    data = document.format("ISO-8859-1", "Bàsic").encode("latin-1")
    assert fill(data, name, Options(), [("a", "ca", "Bàsic ✓")]) == document.format("UTF-8", "Bàsic ✓").encode()


@DECLARING
def test_a_declaration_that_cannot_be_true(name, document):
    wrong = document.format("UTF-8", "Bàsic").encode("latin-1")
    assert refusal_of(wrong, name) == refusal_of(document.format("Klingon", "a").encode(), name) == "unknown_encoding"
    for data, encoding in [
        (wrong, "latin-1"),
        (document.format("ISO-8859-1", "Bàsic").encode("utf-8-sig"), None),
        (document.format("UTF-16", "Bàsic").encode(), None),
    ]:
        assert inspect(data, name, Options(encoding=encoding)).entries == [("a", "ca", "Bàsic")]


def test_only_the_header_of_a_po_file_declares():
    assert read(PO.format("CHARSET", "żółw").encode(), "pl.po")[0].text == "żółw"
    assert read(PO.replace('msgid ""', 'msgid "b"').format("KOI8-R", "żółw").encode(), "pl.po")[1].text == "żółw"


def test_a_po_file_without_a_charset_gets_one_when_it_needs_one():
    filled = fill(b'msgid "a"\nmsgstr ""\n', "pl.po", Options(), [("a", "pl", "żółw")])
    assert read_po(io.BytesIO(filled)).charset == "utf-8"
    assert b"charset=UTF-8" in filled


@pytest.mark.parametrize(
    ("word", "encoding"), [("Usuń", "cp1250"), ("Wyślij", "iso8859-2"), ("Bàsic", "cp1252"), ("Да", "cp1251")]
)
@pytest.mark.parametrize("comment", ["", "Delete the cart and all that is in it"])
def test_a_word_that_reads_two_ways_needs_its_encoding_named(word, encoding, comment):
    data = f"key,pl,comment\ndelete,{word},{comment}\n".encode(encoding)
    assert refusal_of(data, "x.csv") == "ambiguous_encoding"
    assert inspect(data, "x.csv", Options(encoding=encoding)).entries == [("delete", "pl", word)]


@pytest.mark.parametrize("encoding", ["klingon", "hex", "idna", "utf-8"])
def test_a_wrongly_named_encoding_is_refused(encoding):
    assert refusal_of("key,pl\na,Usuń".encode("cp1250"), "x.csv", encoding=encoding) == "unknown_encoding"


@pytest.mark.parametrize("encoding", [None, "utf-8"])
def test_a_byte_order_mark_is_obeyed_and_the_refusal_names_the_line(encoding):
    data = "key,ru\r\na,Сохранить\r\n".encode("utf-8-sig") + "b,Удалить файл\r\n".encode("cp1251")
    assert refusal_of(data, "x.csv", encoding=encoding) == "unknown_encoding"
    with pytest.raises(Refused, match="Line 3 "):
        inspect(data, "x.csv", Options(encoding=encoding))


@pytest.mark.parametrize(
    ("encoding", "with_mark"), [("utf-8", "utf-8-sig"), ("utf-16-le", "utf-16"), ("utf-32-be", "utf-32")]
)
def test_a_filled_file_keeps_its_byte_order_mark(encoding, with_mark):
    data = '\ufeff{"a": "A"}'.encode(encoding)
    filled = fill(data, "pl.json", Options(encoding=encoding), [("a", "pl", "Usuń")])
    assert filled == '{"a": "Usuń"}'.encode(with_mark)


@DECLARING
def test_a_file_that_outgrows_ascii_no_longer_declares_it(name, document):
    data = document.format("US-ASCII", "Basic").encode()
    assert fill(data, name, Options(), [("a", "ca", "Bàsic")]) == document.format("UTF-8", "Bàsic").encode()
    assert read(document.format("US-ASCII", "Bàsic").encode(), name) == [("a", "ca", "Bàsic")]


def test_a_csv_that_becomes_utf8_tells_a_spreadsheet_so():
    data, entries = "key,de\na,Zurück\nb,B\n".encode("cp1252"), [("a", "de", "Zurück"), ("b", "de", "✓")]
    filled = fill(data, "x.csv", Options(encoding="cp1252"), entries)
    assert filled == 'key,de\na,Zurück\nb,"✓"\n'.encode("utf-8-sig")


def test_a_file_that_was_given_its_byte_order_mark_twice():
    assert read('\ufeff{"a": "A"}'.encode("utf-8-sig"), "pl.json") == [("a", "pl", "A")]
