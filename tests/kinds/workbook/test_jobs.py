"""Through the sandbox, and on real workers."""

import json
import re
import zipfile

import pytest

import surefoot
from surefoot.kinds import workbook
from tests.kinds.workbook.books import refusal, rewrite
from tests.support.site import ROOT

CELLS = {"B2": 1, "C9": ("=B2*2", 2)}


def test_a_path_and_a_stored_file_both_work(book, tmp_path):
    path = book(CELLS)
    for source in (path, surefoot.Files(tmp_path / "store").put(path)):
        assert workbook.run(source, {"Sheet1!B2": 5}, ["Sheet1!C9"]) == {"Sheet1!C9": 10}


def test_bad_arguments_fail(book, tmp_path):
    refusal("file_missing", workbook.run, tmp_path / "absent.xlsx", {}, ["A1"])
    assert "outputs" in refusal("bad_payload", workbook.run, book(CELLS), {}, "C9")


@pytest.mark.parametrize(
    ("code", "part", "change"),
    [
        ("macros", "xl/vbaProject.bin", lambda _: b"code"),
        ("macros", "[Content_Types].xml", lambda xml: xml.replace(b"sheet.main", b"sheet.macroEnabled.main")),
        ("too_large", "xl/padding", lambda _: bytes(100 * 2**20)),
        ("too_large", "xl/worksheets/sheet1.xml", lambda xml: xml.replace(b"<f>", b'<f t="array" ref="C9:Z999999">')),
        ("not_a_workbook", "xl/worksheets/sheet1.xml", lambda xml: xml[:-40]),
        ("not_a_workbook", "xl/worksheets/sheet1.xml", lambda xml: xml.replace(b"<v>1<", b"<v>NaN<")),
        ("not_a_workbook", "xl/workbook.xml", lambda xml: xml.replace(b"<workbook ", b"<!DOCTYPE a><workbook ")),
        ("not_a_workbook", "xl/workbook.xml", lambda _: b"<document/>"),
    ],
)
def test_an_unfit_workbook_is_refused(book, code, part, change):
    refusal(code, workbook.run, rewrite(book(CELLS), part, change), {}, ["C9"])


def test_a_file_that_is_no_workbook_is_refused(tmp_path):
    path = tmp_path / "book.xlsx"
    zipfile.ZipFile(path, "w").close()
    for content in (path.read_bytes(), b"", b"a,b\n1,2\n", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"):
        path.write_bytes(content)
        assert ".xlsx" in refusal("not_a_workbook", workbook.run, path, {}, ["A1"])


def test_a_workbook_that_eats_memory_fails(book):
    path = book({f"A{row + 1}": f"=A{row}&A{row}" for row in range(1, 18)})
    refusal("memory", workbook.run, path, {"A1": "a" * 30_000}, ["A18"], verify=False)


def test_jobs_succeed_or_fail_once_and_log_no_content(site, book, monkeypatch):
    monkeypatch.setenv("SUREFOOT_FILES", str(site.folder / "store"))
    app = surefoot.App()
    payload = {"workbook": app.files.put(book(CELLS | {"D1": '=REPT("a",30000)'})), "outputs": ["Sheet1!C9"]}
    good = app.enqueue("workbook.run", payload | {"inputs": {"Sheet1!B2": 5}})
    empty = app.enqueue("workbook.run", payload | {"inputs": []})
    bad = app.enqueue("workbook.run", payload | {"inputs": {"Secret!B2": 5}})
    long = app.enqueue("workbook.run", payload | {"outputs": [" " * n + "D1" for n in range(40)], "verify": False})
    worker = site.burst(app="surefoot.kinds:app")
    assert (good.result(), empty.result()) == ({"Sheet1!C9": 10}, {"Sheet1!C9": 2})
    assert (bad.info().state, bad.info().error_code, bad.info().attempts) == ("failed", "bad_reference", 1)
    assert (long.info().state, long.info().attempts) == ("failed", 1)
    assert "Secret!B2" in bad.info().error
    assert "Secret" not in worker.log()
    app.close()


def test_the_examples_in_the_docs_run(book, tmp_path):
    page = (ROOT / "docs/kinds/workbook.md").read_text()
    payload, result = map(json.loads, re.findall(r"```json\n(.*?)```", page, re.DOTALL))
    cells = {"B2": 1, "C8": ("=B2*10", 10), "C9": ("=C8*1.2", 12), "B3": 45000}
    path = book(cells, names={"Ordered": "=Sheet1!$B$3"}).rename(tmp_path / "quote.xlsx")
    assert workbook.run(path, payload["inputs"], payload["outputs"]) == result
