"""The appearance of a checkbox or radio button.

Most forms draw their tick in ZapfDingbats without embedding it, so that it is missing wherever that font is. Such a
mark is drawn again as a path, on what else the form draws there.
"""

import math
from typing import Any

from pikepdf import Dictionary, Name, Pdf, Stream, parse_content_stream, unparse_content_stream

from surefoot.kinds.pdf.box import Box
from surefoot.kinds.pdf.form import on_state
from surefoot.kinds.pdf.objects import dictionary, items, number, operands, text

_SHOWS_TEXT = {"Tj", "TJ", "'", '"'}
_PAINTS = {*_SHOWS_TEXT, "f", "F", "f*", "B", "B*", "b", "b*", "S", "s", "sh", "Do", "INLINE IMAGE"}


def _polygon(radii: list[float]) -> str:
    angles = (2 * math.pi * corner / len(radii) for corner in range(len(radii)))
    first, *rest = (operands(r * math.sin(a), r * math.cos(a)) for r, a in zip(radii, angles, strict=True))
    return f"{first} m {' l '.join(rest)} l f"


# By ZapfDingbats' letter, in a square from -1 to 1.
_TICK = "0.4 w -0.85 0 m -0.3 -0.65 l 0.85 0.8 l S"
_DOT = "1.5 w 0 0 m 0.001 0 l S"
_SHAPES = {
    **dict.fromkeys("34", _TICK),
    **dict.fromkeys("5678", "0.35 w -0.8 -0.8 m 0.8 0.8 l -0.8 0.8 m 0.8 -0.8 l S"),
    "l": _DOT,
    "n": "-0.8 -0.8 1.6 1.6 re f",
    "u": _polygon([1] * 4),
    "H": _polygon([1.1, 0.45] * 5),
}


def complete_states(pdf: Pdf, widget: Any, *, radio: bool) -> None:
    """Give the widget an appearance for off and one for on that show in any viewer."""
    box, on = Box(pdf, widget), on_state(widget)
    looks = Dictionary(dictionary(widget.get("/AP")))  # copies, since widgets may share them
    states = Dictionary(dictionary(looks.get("/N")))
    if not isinstance(states.get("/Off"), Stream):
        states.Off = box.appearance()
    shape = _SHAPES.get(box.caption, _DOT if radio else _TICK)
    drawn = states.get(on)
    steps = parse_content_stream(drawn) if isinstance(drawn, Stream) and len(items(drawn.get("/BBox"))) == 4 else []
    if not any(str(step.operator) in _PAINTS for step in steps):
        states[on] = box.appearance(_mark(shape, box.colour, [0, 0, box.width, box.height]))
    elif _needs_dingbats(drawn, steps):
        shown = next(step.operands[-1] for step in steps if str(step.operator) in _SHOWS_TEXT)
        letter = text([*items(shown), shown][0])
        mark = _mark(_SHAPES.get(letter, shape), box.colour, [number(edge) for edge in items(states[on].BBox)])
        rest = unparse_content_stream([step for step in steps if str(step.operator) not in {*_SHOWS_TEXT, "Tf"}])
        kept = {key: states[on][f"/{key}"] for key in ("BBox", "Matrix", "Resources") if f"/{key}" in states[on]}
        content = b"q\n%s\nQ\n%s\n" % (rest, mark.encode())
        states[on] = pdf.make_stream(content, Type=Name.XObject, Subtype=Name.Form, **kept)
    looks.N = states
    widget.AP = looks


def _needs_dingbats(appearance: Any, steps: list[Any]) -> bool:
    """Whether it shows text in a font that it does not define, or in dingbats that it does not embed."""
    if not any(str(step.operator) in _SHOWS_TEXT and step.operands for step in steps):
        return False
    fonts = dictionary(dictionary(appearance.get("/Resources")).get("/Font"))
    for name in (step.operands[0] for step in steps if str(step.operator) == "Tf" and step.operands):
        font = dictionary(fonts.get(name) if isinstance(name, Name) else None)
        embedded = {"/FontFile", "/FontFile2", "/FontFile3"}.intersection(dictionary(font.get("/FontDescriptor")))
        if "/Subtype" not in font or ("Dingbats" in text(font.get("/BaseFont")) and not embedded):
            return True
    return False


def _mark(shape: str, colour: str, bounds: list[float]) -> str:
    left, bottom, right, top = bounds
    scale = 0.32 * min(abs(right - left), abs(top - bottom))
    place = operands(scale, 0, 0, scale, (left + right) / 2, (bottom + top) / 2)
    return f"q {colour} {colour.upper()} 1 J 1 j {place} cm {shape} Q"
