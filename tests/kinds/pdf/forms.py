"""Forms made for a test, and what poppler shows of them."""

import io
import subprocess
import tempfile
from pathlib import Path

import pikepdf
from pikepdf import Array, Dictionary, Name
from PIL import Image, ImageChops

MULTILINE, PASSWORD, RADIO, PUSH_BUTTON, COMBO, EDIT = (1 << bit for bit in (12, 13, 15, 16, 17, 18))
MULTI_SELECT, COMB = 1 << 21, 1 << 24
WIDTH, HEIGHT = 300, 500
SCALE = 2


class Form:
    """One page, with its widgets below one another."""

    def __init__(self):
        self.pdf = pikepdf.new()
        self.page = self.pdf.add_blank_page(page_size=(WIDTH, HEIGHT))
        self.page.Annots = Array()
        self.pdf.Root.AcroForm = Dictionary(Fields=[], DA="/Helv 10 Tf 0 g")
        self.root = self.pdf.Root.AcroForm
        self.boxes = {}
        self._top = HEIGHT - 10

    def widget(self, key, width=200, height=16, **entries):
        self.boxes[key] = box = (20, self._top - height, 20 + width, self._top)
        self._top -= height + 8
        entries = {"Type": Name.Annot, "Subtype": Name.Widget, "Rect": box, "F": 4} | entries
        self.page.Annots.append(widget := self.pdf.make_indirect(Dictionary(**entries)))
        return widget

    def field(self, name, kind, **entries):
        self.root.Fields.append(field := self.widget(name, T=name, FT=Name(kind), **entries))
        return field

    def text(self, name, **entries):
        return self.field(name, "/Tx", **entries)

    def choice(self, name, options, **entries):
        return self.field(name, "/Ch", Opt=options, **{"Ff": COMBO} | entries)

    def checkbox(self, name, on="Yes", **entries):
        return self.field(name, "/Btn", **self._button(on) | entries)

    def group(self, name, kids, **entries):
        parent = self.pdf.make_indirect(Dictionary(T=name, Kids=kids, **entries))
        for kid in kids:
            kid.Parent = parent
        self.root.Fields.append(parent)
        return parent

    def radio(self, name, states, **entries):
        kids = [self.widget(f"{name}={state}", **self._button(state)) for state in states]
        return self.group(name, kids, **{"FT": Name.Btn, "Ff": RADIO} | entries)

    def _button(self, on):
        """As many real forms do, it draws its tick in a font that it does not define."""
        tick = self.pdf.make_stream(b"BT /ZaDb 10 Tf 2 2 Td (4) Tj ET", Subtype=Name.Form, BBox=[0, 0, 12, 12])
        return {"width": 12, "height": 12, "AS": Name.Off, "AP": Dictionary(N=Dictionary({f"/{on}": tick}))}

    def content(self, **options):
        self.pdf.save(stream := io.BytesIO(), **options)
        return stream.getvalue()


def application():
    """A field of each sort."""
    form = Form()
    form.group("applicant", [form.widget("applicant.name", T="name", FT=Name.Tx, TU="Full name")])
    form.text("number", Ff=COMB, MaxLen=5, width=100)
    form.text("notes", Ff=MULTILINE, height=50)
    form.checkbox("agreed", on="1")
    form.radio("size", ["S", "M", "L"])
    form.choice("country", [["", " "], ["PL", "Poland"], ["UA", "Ukraine"]])
    form.choice("colours", ["red", "green", "blue"], Ff=MULTI_SELECT, height=40)
    return form


class Filled:
    def __init__(self, form, file):
        self.file = file
        self._boxes = form.boxes
        with file.open() as stream:
            self.content = stream.read()
        self.pdf = pikepdf.open(io.BytesIO(self.content))
        self.image = Image.open(io.BytesIO(self._poppler("pdftoppm", "-r", str(72 * SCALE))))

    def _poppler(self, program, *options, after=()):
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "filled.pdf")).write_bytes(self.content)
            done = subprocess.run([program, *options, path, *after], capture_output=True, check=True)
        assert done.stderr == b""
        return done.stdout

    def _area(self, key):
        left, bottom, right, top = self._boxes[key]
        return left, HEIGHT - top, right, HEIGHT - bottom

    def picture(self, key):
        return self.image.crop([edge * SCALE for edge in self._area(key)])

    def ink(self, key):
        """Left, top, right and bottom of what is drawn, in points from the box's top left; None if it is blank."""
        bounds = ImageChops.invert(self.picture(key).convert("L")).getbbox()
        return bounds and [edge / SCALE for edge in bounds]

    def inked(self):
        return {key for key in self._boxes if self.ink(key)}

    def text(self, key):
        left, top, right, bottom = self._area(key)
        area = ["-x", left, "-y", top, "-W", right - left, "-H", bottom - top]
        return self._poppler("pdftotext", "-layout", *map(str, area), after=["-"]).decode().strip()

    def field(self, name):
        return next(field for field in self.pdf.Root.AcroForm.Fields if name == field.T)
