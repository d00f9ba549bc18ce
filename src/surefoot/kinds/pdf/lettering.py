"""The appearance of a text or choice field."""

from pikepdf import Pdf, Stream

from surefoot.kinds.pdf.box import Box
from surefoot.kinds.pdf.embedding import EmbeddedFont
from surefoot.kinds.pdf.fonts import Fonts, Typeface
from surefoot.kinds.pdf.layout import comb, one_line, paragraphs
from surefoot.kinds.pdf.objects import operands


class Lettering:
    def __init__(self, pdf: Pdf, fonts: Fonts) -> None:
        self._pdf = pdf
        self._fonts = fonts
        self._embedded: dict[Typeface, EmbeddedFont] = {}

    def appearance(self, text: str, box: Box, *, multiline: bool, cells: int) -> Stream:
        text = text.replace("\t", " ")
        if not text.strip(" \n"):
            return box.appearance("/Tx BMC EMC", cells=cells)
        if len(text) <= cells:  # a template's own value may have more characters than cells
            size, lines = comb(text, box, self._fonts, cells)
        else:
            size, lines = (paragraphs if multiline else one_line)(text, box, self._fonts)
        steps, used, current = [], {}, None
        for line, left, baseline in lines:
            pen = None
            for glyph in line.glyphs:
                font = self._embed(glyph.typeface)
                if font is not current:
                    steps.append(f"{font.name} {operands(size)} Tf")
                    used[font.name], current, pen = font.object, font, None
                if pen is None or abs(pen[0] - glyph.x) > 0.02 or pen[1] != glyph.y:
                    steps.append(f"1 0 0 1 {operands(left + glyph.x * size, baseline + glyph.y * size)} Tm\n<> Tj")
                    pen = glyph.x, glyph.y
                steps[-1] = f"{steps[-1].removesuffix('> Tj')}{font.code(glyph):04x}> Tj"
                pen = pen[0] + font.advance(glyph.id), pen[1]
        content = "\n".join(["/Tx BMC q BT", box.colour, *steps, "ET Q EMC"])
        return box.appearance(content, cells=cells, Resources={"/Font": used})

    def finish(self) -> None:
        for font in self._embedded.values():
            font.finish()

    def _embed(self, typeface: Typeface) -> EmbeddedFont:
        if typeface not in self._embedded:
            self._embedded[typeface] = EmbeddedFont(self._pdf, typeface, f"/Filled{len(self._embedded)}")
        return self._embedded[typeface]
