"""IronCalc, with a way to learn whether the outputs rest on a doubtful step.

A doubtful step reads an alarm: a hidden cell that in turn reads the outputs. That closes a circle exactly when the
outputs needed the step, through whatever branches, lookups and OFFSETs this run took. The engine marks every cell on a
circle, so the alarm shows it even if IFERROR hides all else.
"""

from collections.abc import Iterable
from typing import NamedTuple

import ironcalc

from surefoot.kinds.workbook.book import ROWS, Area, Book, Cell, Error, Formula, Value, letters, quoted
from surefoot.kinds.workbook.coercions import MISUSED

_CIRCULAR = Error("#CIRC!")


class Alarm(NamedTuple):
    cell: Cell
    code: str
    reason: str


def engine_error(cell: Cell, value: Value) -> Alarm | None:
    """For the errors that only the engine has."""
    if value == _CIRCULAR:
        return Alarm(cell, "circular", "is in a circular reference, or rests on one")
    return Alarm(cell, "unsupported", MISUSED) if value in (Error("#ERROR!"), Error("#N/IMPL!")) else None


class Alarms:
    def __init__(self, book: Book) -> None:
        self.sheet = "alarms"
        while any(sheet.name.casefold() == self.sheet for sheet in book.sheets):
            self.sheet += "_"
        self.numbers: dict[Alarm, int] = {}

    def add(self, cell: Cell, code: str, reason: str) -> str:
        """The address of the alarm."""
        row, column = _position(self.numbers.setdefault(Alarm(cell, code, reason), len(self.numbers)))
        return f"{self.sheet}!${letters(column)}${row}"


class Engine:
    def __init__(self, book: Book, alarms: Alarms) -> None:
        self._book = book
        self._alarms = alarms
        self._alarm_sheet = len(book.sheets)
        self._model = ironcalc.create("workbook")
        self._model.rename_sheet(0, alarms.sheet + " first")
        for name in [*(sheet.name for sheet in book.sheets), alarms.sheet]:
            self._model.add_sheet(name)
        self._model.delete_sheet(0)

    def put(self, cell: Cell, value: Value) -> None:
        match value:
            case None:
                self._model.clear_cell_contents(*cell)
            case bool():
                self._model.update_cell_with_bool(*cell, value)
            case str():
                self._model.update_cell_with_text(*cell, value)
            case Error(name):
                self._model.set_user_input(*cell, name)
            case _:
                self._model.update_cell_with_number(*cell, value)

    def put_formula(self, formula: Formula, text: str) -> None:
        area = formula.area
        if area.size > 1 and not formula.spills:
            self._model.set_user_array_formula(*area.first, area.width, area.height, f"={text}")
        else:
            self._model.update_cell_with_formula(*area.first, f"={text}")

    def get(self, cell: Cell) -> Value:
        value = self._model.get_cell_value(*cell)
        if isinstance(value, str) and self._model.get_cell_type(*cell) == ironcalc.CellType.ErrorValue:
            return Error(value)
        return value

    def calculate(self) -> None:
        self._model.evaluate()

    def calculate_watching(self, outputs: Iterable[Area]) -> list[Alarm]:
        """Returns the alarms that the outputs set off."""
        sheet, count = self._alarm_sheet, 0
        for count, area in enumerate(outputs, 1):
            corners = f"{letters(area.left)}{area.top}:{letters(area.right)}{area.bottom}"
            watch = f"=COUNTA({quoted(self._book.sheets[area.sheet].name)}!{corners})"
            self._model.update_cell_with_formula(sheet, count, 2, watch)
        self._model.update_cell_with_formula(sheet, 1, 1, f"=COUNTA(B1:B{count})")
        cells = {alarm: Cell(sheet, *_position(number)) for alarm, number in self._alarms.numbers.items()}
        for cell in cells.values():
            self._model.update_cell_with_formula(*cell, "=ISERROR($A$1)")
        self.calculate()
        return [alarm for alarm, cell in cells.items() if self.get(cell) == _CIRCULAR]


def _position(alarm_number: int) -> tuple[int, int]:
    """Columns A and B watch the outputs."""
    column, row = divmod(alarm_number, ROWS)
    return row + 1, column + 3
