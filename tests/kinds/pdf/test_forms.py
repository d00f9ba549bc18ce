"""Forms as they are really built."""

import pikepdf
import pytest
from pikepdf import Array, Dictionary, Name

from surefoot import Fail
from surefoot.kinds import pdf
from tests.kinds.pdf.forms import COMB, PUSH_BUTTON, application

pytestmark = pytest.mark.filterwarnings("ignore:.*not reachable from /AcroForm")  # as these forms mean to be

VALUES = {
    "applicant.name": "Łódź, Київ",
    "number": "12345",
    "notes": "first\nsecond",
    "agreed": True,
    "size": "M",
    "country": "PL",
    "colours": ["blue", "red"],
}


def hybrid(form):
    form.root.XFA = form.pdf.make_stream(b"<xdp:xdp xmlns:xdp='http://ns.adobe.com/xdp/'/>")
    form.pdf.Root.Perms = Dictionary(UR3=Dictionary(Type=Name.Sig))
    script = Dictionary(S=Name.JavaScript, JS="1")
    names = ["!ADBE::0200_VersChkCode_XFACheck", script, "totals", script]
    form.pdf.Root.Names = Dictionary(JavaScript=form.pdf.make_indirect(Dictionary(Names=names)))


def empty_tree(form):
    form.root.Fields = Array()
    form.root.NeedAppearances = True


def no_tree(form):
    del form.pdf.Root.AcroForm


def no_parents(form):
    for widget in form.page.Annots:
        if "/Parent" in widget:
            del widget.Parent


def direct_widgets(form):
    form.page.Annots = Array([each if "/Parent" in each else Dictionary(each) for each in form.page.Annots])


def encrypted(form):
    return {"encryption": pikepdf.Encryption(owner="owner", user="")}


@pytest.mark.parametrize("flatten", [False, True])
@pytest.mark.parametrize("build", [lambda _: None, hybrid, empty_tree, no_tree, no_parents, direct_widgets, encrypted])
def test_every_field_shows(fill, build, flatten):
    form = application()
    filled = fill(form, VALUES, flatten, save=build(form))

    assert filled.inked() == form.boxes.keys() - {"size=S", "size=L"}
    assert filled.text("applicant.name") == "Łódź, Київ"
    assert filled.text("country") == "Poland"
    assert filled.text("colours").split() == ["red", "blue"]
    assert filled.pdf.check_pdf_syntax() == []
    if flatten:
        assert "/AcroForm" not in filled.pdf.Root
        assert "/Annots" not in filled.pdf.pages[0]
    else:
        assert filled.field("applicant").Kids[0].V == "Łódź, Київ"
        assert [str(filled.field(name).V) for name in ("agreed", "size", "country")] == ["/1", "/M", "PL"]
        assert list(filled.field("colours").V) == ["red", "blue"]
        assert list(filled.field("colours").I) == [0, 2]
        assert len(filled.pdf.Root.AcroForm.Fields) == len(VALUES)


@pytest.mark.parametrize("build", [lambda _: None, empty_tree])
def test_fields_are_listed_in_the_order_of_the_page(files, build):
    build(form := application())
    form.field("print", "/Btn", Ff=PUSH_BUTTON)
    form.field("signature", "/Sig")

    assert pdf.fields(files.put(form.content())) == [
        {"name": "applicant.name", "type": "text", "label": "Full name", "options": [], "max_length": None},
        {"name": "number", "type": "text", "label": None, "options": [], "max_length": 5},
        {"name": "notes", "type": "text", "label": None, "options": [], "max_length": None},
        {"name": "agreed", "type": "checkbox", "label": None, "options": [], "max_length": None},
        {"name": "size", "type": "radio", "label": None, "options": ["S", "M", "L"], "max_length": None},
        {"name": "country", "type": "choice", "label": None, "options": ["PL", "UA"], "max_length": None},
        {"name": "colours", "type": "choice", "label": None, "options": ["red", "green", "blue"], "max_length": None},
    ]


def test_a_hybrid_loses_what_would_contradict_its_values(fill):
    hybrid(form := application())
    root = (filled := fill(form, VALUES)).pdf.Root

    assert "/XFA" not in root.AcroForm
    assert "/Perms" not in root
    assert list(pikepdf.NameTree(filled.pdf.Root.Names.JavaScript)) == ["totals"]


def test_a_filled_form_can_be_filled_again(fill):
    form = application()
    form.pdf = fill(form, VALUES).pdf
    filled = fill(form, {"size": "L", "agreed": False, "notes": None, "country": "", "number": "7"}, flatten=True)

    assert filled.inked() == {"applicant.name", "number", "size=L", "colours"}
    assert filled.text("applicant.name") == "Łódź, Київ"
    assert filled.text("number") == "7"


@pytest.mark.parametrize("flatten", [False, True])
def test_values_that_the_template_left_undrawn_show(form, fill, flatten):
    stale = form.pdf.make_stream(b"", Subtype=Name.Form, BBox=[0, 0, 200, 16])
    form.text("office", V="Kraków", AP=Dictionary(N=stale))
    form.choice("country", [["PL", "Poland"]], V="PL")
    form.checkbox("agreed", V=Name.Yes)
    form.text("bordered", MK=Dictionary(BC=[0]))
    form.text("empty")
    form.text("overfull", Ff=COMB, MaxLen=2, V="12345")
    form.root.NeedAppearances = True
    filled = fill(form, {}, flatten)

    assert filled.inked() == {"office", "country", "agreed", "bordered", "overfull"}
    assert filled.text("overfull") == "12345"
    assert (filled.text("office"), filled.text("country")) == ("Kraków", "Poland")


def test_a_name_that_repeats_shows_its_value_everywhere(form, fill):
    form.group("name", [form.widget("first"), form.widget("second")], FT=Name.Tx)
    form.text("name")
    filled = fill(form, {"name": "Łódź"})

    assert [filled.text(key) for key in form.boxes] == ["Łódź"] * 3


def test_separate_checkboxes_are_independent_and_those_of_one_name_are_not(form, fill, files):
    form.checkbox("status[0]", on="1")
    form.checkbox("status[1]", on="2")
    form.radio("sex", ["F", "M"], Ff=0)

    assert [field["type"] for field in pdf.fields(files.put(form.content()))] == ["checkbox", "checkbox", "radio"]
    assert fill(form, {"status[0]": True, "status[1]": True, "sex": "F"}).inked() == {"status[0]", "status[1]", "sex=F"}


def test_buttons_with_no_appearance_get_one(form, fill):
    form.field("agreed", "/Btn", width=12, height=12)
    kids = [form.widget(key, width=12, height=12) for key in ("post", "email")]
    form.group("reply", kids, FT=Name.Btn, Ff=1 << 15, Opt=["by post", "by email"])

    assert fill(form, {"agreed": True, "reply": "by email"}).inked() == {"agreed", "email"}


def test_a_mark_that_the_form_draws_itself_is_kept(form, fill):
    form.checkbox("agreed").AP.N.Yes.write(b"0 0 4 4 re f")

    assert fill(form, {"agreed": True}).ink("agreed") == pytest.approx([0, 8, 4, 12], abs=0.5)


def test_a_state_whose_name_is_not_utf8(form, fill):
    first, _ = form.radio("answer", ["first", "No"]).Kids
    states = pikepdf.Object.parse(b"<< /S#ed 0 >>")
    states[pikepdf.Object.parse(b"/S#ed")] = first.AP.N.first
    first.AP.N = states
    filled = fill(form, {"answer": "Sí"})

    assert filled.inked() == {"answer=first"}
    assert filled.field("answer").V.unparse() == b"/S#ed"


def test_flattening_keeps_links_and_drops_what_is_not_for_paper(form, fill):
    face = Dictionary(N=form.pdf.make_stream(b"0 0 9 9 re f", Subtype=Name.Form, BBox=[0, 0, 9, 9]))
    form.field("reset", "/Btn", Ff=PUSH_BUTTON, F=0, AP=face)
    form.field("logo", "/Btn", Ff=PUSH_BUTTON, AP=face)
    form.text("hidden", F=2, V="secret", AP=face)
    form.widget("link", Subtype=Name.Link, Border=[0, 0, 0])
    filled = fill(form, {}, flatten=True)

    assert filled.inked() == {"logo"}
    assert [each.Subtype for each in filled.pdf.pages[0].Annots] == [Name.Link]


def test_a_hidden_field_holds_a_value_that_flattening_would_lose(form, fill, refusal):
    form.text("reference", F=2)

    assert fill(form, {"reference": "A-1"}).field("reference").V == "A-1"
    assert refusal(form, {"reference": "A-1"}, flatten=True).startswith("hidden_field: field 'reference'")


def test_a_pdf_without_fields(form, files, refusal):
    assert pdf.fields(files.put(form.content())) == []
    assert "the template has no fields" in refusal(form, {"name": "x"})


def test_protected_forms_are_refused(refusal):
    locked = pikepdf.Encryption(owner="owner", user="user")
    read_only = pikepdf.Encryption(owner="o", allow=pikepdf.Permissions(modify_form=False, modify_annotation=False))

    assert refusal(application(), {}, save={"encryption": locked}).startswith("encrypted: template: it needs a")
    assert "forbids filling" in refusal(application(), {}, save={"encryption": read_only})


def test_a_signed_form_is_refused(form, refusal):
    form.field("witness", "/Sig", V=Dictionary(Type=Name.Sig, ByteRange=[0, 1, 2, 3]))

    assert refusal(form, {}).startswith("signed: template: filling it would void the signature 'witness'")


def test_a_dynamic_xfa_form_is_refused(form, refusal):
    hybrid(form)

    assert refusal(form, {}).startswith("dynamic_xfa: template:")
    form.text("placeholder")
    form.pdf.Root.NeedsRendering = True
    assert refusal(form, {}).startswith("dynamic_xfa: template:")


def test_a_field_that_is_its_own_parent_is_refused(form, refusal):
    field = form.text("name")
    field.Parent = field

    assert refusal(form, {"name": "x"}).startswith("bad_template: template:")


@pytest.mark.parametrize("damage", [lambda _: b"", lambda _: b"<html>404</html>", lambda whole: whole[:-400]])
def test_what_is_not_a_whole_pdf_is_refused(files, damage):
    template = files.put(damage(application().content()))

    for call in (lambda: pdf.fields(template), lambda: pdf.fill(files, template, {})):
        with pytest.raises(Fail, match=r"^bad_template: template:"):
            call()


def test_a_wrong_index_is_repaired(files):
    shifted = application().content().replace(b"\n1 0 obj", b"\n% a comment that moves every object\n1 0 obj")

    assert len(pdf.fields(files.put(shifted))) == len(VALUES)
