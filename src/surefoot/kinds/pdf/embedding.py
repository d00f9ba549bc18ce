"""Putting the glyphs that were drawn into the document.

Their outlines are copied into a new TrueType font. So every kind of font file takes one path, and what viewers get
holds nothing of a user's font but shapes.
"""

import hashlib
import io
import re
from typing import Any

from fontTools.fontBuilder import FontBuilder  # type: ignore[import-untyped]
from fontTools.pens.cu2quPen import Cu2QuPen  # type: ignore[import-untyped]
from fontTools.pens.ttGlyphPen import TTGlyphPen  # type: ignore[import-untyped]
from fontTools.ttLib import getTableModule  # type: ignore[import-untyped]
from pikepdf import Array, Dictionary, Name, Pdf

from surefoot.kinds.pdf.fonts import Glyph, Typeface

_POSTSCRIPT_NAME = 6
_SYMBOLIC = 4
_ASCENT, _DESCENT, _CAP_HEIGHT = 0.8, -0.2, 0.7
_CMAP = """/CIDInit /ProcSet findresource begin 12 dict begin begincmap
/CIDSystemInfo << /Registry (Adobe) /Ordering (UCS) /Supplement 0 >> def
/CMapName /Adobe-Identity-UCS def /CMapType 2 def
1 begincodespacerange <0000> <FFFF> endcodespacerange
{}
endcmap CMapName currentdict /CMap defineresource pop end end"""

for _table in ("head", "hhea", "hmtx", "loca", "maxp", "name", "post"):
    getTableModule(_table)  # or each sandboxed call imports it, which takes longer than filling a form


class EmbeddedFont:
    """It can be referred to at once, and is complete after `finish`."""

    def __init__(self, pdf: Pdf, typeface: Typeface, name: str) -> None:
        self.name = name
        self.object = pdf.make_indirect(Dictionary(Type=Name.Font, Subtype=Name.Type0, Encoding=Name("/Identity-H")))
        self._pdf = pdf
        self._typeface = typeface
        self._codes = {(0, ""): 0}

    def code(self, glyph: Glyph) -> int:
        return self._codes.setdefault((glyph.id, glyph.text), len(self._codes))

    def advance(self, glyph_id: int) -> float:
        """In whole thousandths of an em, since some viewers drop the fraction."""
        units: int = self._typeface.font.get_glyph_h_advance(glyph_id)
        return round(units * 1000 / self._typeface.em) / 1000

    def finish(self) -> None:
        family = re.sub(r"[^A-Za-z0-9-]", "", self._typeface.face.get_name(_POSTSCRIPT_NAME) or "")[:60] or "Font"
        program, bounds = self._program(family)
        subset = "".join(chr(ord("A") + byte % 26) for byte in hashlib.sha256(program).digest()[:6])
        self.object.BaseFont = name = Name(f"/{subset}+{family}")
        descriptor = Dictionary(
            Type=Name.FontDescriptor,
            FontName=name,
            Flags=_SYMBOLIC,
            FontBBox=[round(edge * 1000 / self._typeface.em) for edge in bounds],
            ItalicAngle=0,
            Ascent=round(_ASCENT * 1000),
            Descent=round(_DESCENT * 1000),
            CapHeight=round(_CAP_HEIGHT * 1000),
            StemV=80,
            FontFile2=self._pdf.make_stream(program, Length1=len(program)),
        )
        glyphs = Dictionary(
            Type=Name.Font,
            Subtype=Name.CIDFontType2,
            BaseFont=name,
            CIDSystemInfo=Dictionary(Registry="Adobe", Ordering="Identity", Supplement=0),
            CIDToGIDMap=Name.Identity,
            FontDescriptor=self._pdf.make_indirect(descriptor),
            W=[0, [round(self.advance(glyph) * 1000) for glyph, _ in self._codes]],
        )
        self.object.DescendantFonts = Array([self._pdf.make_indirect(glyphs)])
        self.object.ToUnicode = self._pdf.make_stream(self._to_unicode())

    def _program(self, family: str) -> tuple[bytes, list[int]]:
        font, em = self._typeface.font, self._typeface.em
        sources = {f"g{code}" if code else ".notdef": glyph for (glyph, _), code in self._codes.items()}
        outlines = {name: self._outline(glyph) for name, glyph in sources.items()}
        builder = FontBuilder(em)
        builder.updateHead(created=2**31, modified=2**31)  # any fixed time, for the same bytes each run
        builder.setupGlyphOrder(list(sources))
        builder.setupCharacterMap({})
        builder.setupGlyf(outlines)
        builder.setupHorizontalMetrics(
            {name: (font.get_glyph_h_advance(glyph), outlines[name].xMin) for name, glyph in sources.items()}
        )
        builder.setupHorizontalHeader(ascent=round(_ASCENT * em), descent=round(_DESCENT * em))
        builder.setupNameTable({"familyName": family, "styleName": "Regular", "psName": family})
        builder.setupPost(keepGlyphNames=False)
        builder.save(stream := io.BytesIO())
        head = builder.font["head"]
        return stream.getvalue(), [head.xMin, head.yMin, head.xMax, head.yMax]

    def _outline(self, glyph_id: int) -> Any:
        pen = TTGlyphPen(None)
        self._typeface.font.draw_glyph_with_pen(glyph_id, Cu2QuPen(pen, max_err=self._typeface.em / 1000))
        return pen.glyph()

    def _to_unicode(self) -> bytes:
        """Lets text be searched and copied. A glyph that stands for no character of its own is a zero-width space."""
        pairs = [
            f"<{code:04x}> <{(text or chr(0x200B)).encode('utf-16-be').hex()}>"
            for (_, text), code in self._codes.items()
            if code
        ]
        blocks = (pairs[start : start + 100] for start in range(0, len(pairs), 100))  # the format's limit
        body = "\n".join("\n".join([f"{len(block)} beginbfchar", *block, "endbfchar"]) for block in blocks)
        return _CMAP.format(body).encode()
