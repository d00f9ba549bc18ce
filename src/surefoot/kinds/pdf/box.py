"""A widget's box: how the form wants it and its text to look."""

import re
from typing import Any

from pikepdf import Array, Name, Pdf, Stream

from surefoot.kinds.pdf.form import size_of
from surefoot.kinds.pdf.objects import dictionary, inherited, items, number, operands, text

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)"
_COLOUR_OPERATORS = {1: "g", 3: "rg", 4: "k"}
_TURNS = {90: [0, 1, -1, 0], 180: [-1, 0, 0, -1], 270: [0, -1, 1, 0]}


class Box:
    """Its measures are those that the text sees, after any rotation."""

    def __init__(self, pdf: Pdf, widget: Any) -> None:
        self._pdf = pdf
        form = dictionary(pdf.Root.get("/AcroForm"))
        self._look = dictionary(widget.get("/MK"))
        self._border = dictionary(widget.get("/BS"))
        self._rotation = int(number(self._look.get("/R"))) % 360
        self.width, self.height = size_of(widget)[:: -1 if self._rotation in (90, 270) else 1]
        self.caption = text(self._look.get("/CA"))
        self.alignment = {1: 0.5, 2: 1.0}.get(int(number(inherited(widget, "/Q", form.get("/Q")))), 0.0)

        older = [*items(widget.get("/Border"))[2:3], 1][0]
        self.border = number(self._border.get("/W", older), 1) if _colour(self._look.get("/BC")) else 0

        words = text(inherited(widget, "/DA", form.get("/DA")))[:1000].split()
        self.font_size = 0.0  # which means as large as fits
        self.colour = "0 g"
        for index, word in enumerate(words):
            if word == "Tf":
                self.font_size = abs([0.0, *_numbers(words[:index], 1)][-1])
            for count, operator in _COLOUR_OPERATORS.items():
                if word == operator:
                    self.colour = _colour(Array(_numbers(words[:index], count))) or self.colour

    def appearance(self, content: str = "", *, cells: int = 0, **entries: Any) -> Stream:
        """The box's background and border, with this content on them."""
        return self._pdf.make_stream(
            f"q\n{self._frame(cells)}\nQ\n{content}\n".encode(),
            Type=Name.XObject,
            Subtype=Name.Form,
            BBox=[0, 0, self.width, self.height],
            Matrix=[*_TURNS.get(self._rotation, [1, 0, 0, 1]), 0, 0],
            **{"Resources": {}} | entries,
        )

    def _frame(self, cells: int) -> str:
        width, height, line = self.width, self.height, self.border
        steps = []
        if background := _colour(self._look.get("/BG")):
            steps.append(f"{background} {operands(0, 0, width, height)} re f")
        if line > 0:
            steps.append(f"{_colour(self._look.get('/BC')).upper()} {operands(line)} w")
            style = text(self._border.get("/S"))
            if style == "D":
                steps.append(f"[{operands(*map(number, items(self._border.get('/D')) or [3]))}] 0 d")
            if style == "U":
                steps.append(f"{operands(0, line / 2)} m {operands(width, line / 2)} l S")
            else:
                steps.append(f"{operands(line / 2, line / 2, width - line, height - line)} re S")
            for x in (width * cell / cells for cell in range(1, min(cells, int(width)))):
                steps.append(f"{operands(x, 0)} m {operands(x, height)} l S")
        return "\n".join(steps)


def _numbers(words: list[str], count: int) -> list[float]:
    """The last `count` words, if they are numbers."""
    last = words[-count:]
    return list(map(float, last)) if len(last) == count and all(re.fullmatch(_NUMBER, w) for w in last) else []


def _colour(components: object) -> str:
    values = [number(value) for value in items(components)]
    return f"{operands(*values)} {_COLOUR_OPERATORS[len(values)]}" if len(values) in _COLOUR_OPERATORS else ""
