"""The document around the fields: opening it, making it a plain form, flattening and saving."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pikepdf
from pikepdf import Array, Dictionary, Name, NameTree, Pdf

from surefoot import Fail
from surefoot.kinds.pdf.form import full_name, is_push_button, is_visible, is_widget, widgets_of
from surefoot.kinds.pdf.objects import dictionary, discard, inherited, is_true, items, lineage, number

_PRINTED = 0b100
_DECRYPT = "store a copy without it, such as from `qpdf --password=... --decrypt`"


@contextmanager
def opened(template: Path) -> Iterator[Pdf]:
    try:
        with pikepdf.open(template) as pdf:
            _check_whole(pdf, template)
            _check_static(pdf)
            yield pdf
    except pikepdf.PasswordError:
        raise Fail("encrypted", f"template: it needs a password to open: {_DECRYPT}") from None
    except (pikepdf.PdfError, ValueError) as error:
        reason = str(error).replace(str(template), template.name)
        raise Fail("bad_template", f"template: it is not a PDF, or is damaged ({reason})") from None


def _check_whole(pdf: Pdf, template: Path) -> None:
    """qpdf repairs a file that was cut short, by leaving out what is gone."""
    if pdf.get_warnings() and b"%%EOF" not in template.read_bytes()[-1024:]:
        raise Fail("bad_template", "template: its end is missing: store it again")
    if not pdf.pages:
        raise Fail("bad_template", "template: it has no pages")


def _check_static(pdf: Pdf) -> None:
    has_xfa = "/XFA" in dictionary(pdf.Root.get("/AcroForm"))
    if has_xfa and (is_true(pdf.Root.get("/NeedsRendering")) or next(widgets_of(pdf), None) is None):
        raise Fail("dynamic_xfa", "template: it is a dynamic XFA form, with no fixed pages: get its static version")


def check_fillable(pdf: Pdf) -> None:
    if not (pdf.allow.modify_form or pdf.allow.modify_annotation):
        raise Fail("encrypted", f"template: its password protection forbids filling it: {_DECRYPT}")
    for widget in widgets_of(pdf):
        if inherited(widget, "/FT") == Name.Sig and "/ByteRange" in dictionary(inherited(widget, "/V")):
            raise Fail("signed", f"template: filling it would void the signature {full_name(widget)!r}: sign it after")


def make_plain_form(pdf: Pdf) -> None:
    """Leave viewers nothing to show but the widgets as they are drawn."""
    form = dictionary(pdf.Root.get("/AcroForm"))
    if "/XFA" in form:
        _remove_xfa_checks(pdf)
    discard(form, "/XFA", "/NeedAppearances", "/SigFlags")
    discard(pdf.Root, "/Perms")  # a signature over the old bytes, which Acrobat would report as broken
    on_pages = [pdf.make_indirect(list(lineage(widget))[-1]) for widget in widgets_of(pdf)]
    names = set(map(full_name, on_pages))
    roots = {root.objgen: root for root in on_pages}
    others = [root for root in items(form.get("/Fields")) if full_name(dictionary(root)) not in names]
    if roots:
        form.Fields = Array([*roots.values(), *others])
        pdf.Root.AcroForm = form


def _remove_xfa_checks(pdf: Pdf) -> None:
    """These scripts tell whoever opens a form without its XFA to upgrade their viewer."""
    tree = dictionary(pdf.Root.get("/Names")).get("/JavaScript")
    if isinstance(tree, Dictionary):
        scripts = NameTree(pdf.make_indirect(tree))
        for name in [name for name in scripts if str(name).startswith("!ADBE::")]:
            del scripts[name]


def flatten(pdf: Pdf) -> None:
    """Make the widgets part of their pages. Links and comments stay as they are."""
    kept = []
    for page in pdf.pages:
        annotations = items(page.obj.get("/Annots"))
        kept.append([each for each in annotations if not is_widget(each)])
        page.obj.Annots = Array([each for each in annotations if is_widget(each) and _belongs_on_paper(each)])
    discard(dictionary(pdf.Root.get("/AcroForm")), "/DR")  # or qpdf copies every font into each appearance
    pdf.flatten_annotations("all")
    for page, annotations in zip(pdf.pages, kept, strict=True):
        discard(page.obj, "/Annots")
        if annotations:
            page.obj.Annots = Array(annotations)
    discard(pdf.Root, "/AcroForm")


def _belongs_on_paper(widget: Dictionary) -> bool:
    return is_visible(widget) and (not is_push_button(widget) or bool(int(number(widget.get("/F"))) & _PRINTED))


def saved(pdf: Pdf) -> bytes:
    stream = io.BytesIO()
    pdf.save(stream, deterministic_id=True, fix_metadata_version=False)
    return stream.getvalue()
