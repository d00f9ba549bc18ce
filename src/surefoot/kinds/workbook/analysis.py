"""What is known of a workbook's cells before anything is calculated, with both its saved inputs and the new ones."""

import itertools
from collections.abc import Mapping
from functools import cached_property

from surefoot.kinds.workbook import functions
from surefoot.kinds.workbook.book import COLUMNS, ROWS, Area, Book, Cell, Formula, Index, Value
from surefoot.kinds.workbook.syntax import PRECEDENCE, Call, Unsupported, parse


class Analysis:
    def __init__(self, book: Book, inputs: Mapping[Cell, Value]) -> None:
        self.book = book
        self._inputs = inputs
        self.extents = {
            formula: self._extent(formula) for formula in dict.fromkeys(book.formulas.values()) if formula.spills
        }
        self._spill_zones: dict[int, Area] = {}
        for extent in self.extents.values():
            self._spill_zones[extent.sheet] = extent.joined(self._spill_zones.get(extent.sheet, extent))

    def may_be_text(self, area: Area) -> bool:
        """For a range, only text that might be read as a number counts, which leaves out most headings."""
        if any(map(area.meets, self._spill_zones.values())):
            return True
        if area.size > 1:
            return self._numeric_texts.first(area) is not None
        cell = area.first
        if isinstance(self._inputs.get(cell), str) or isinstance(self.book.values.get(cell), str):
            return True
        return cell in self.book.formulas and _may_give_text(self.book.formulas[cell])

    def used_part(self, area: Area) -> Area:
        """Whole columns without their blank rows, which the engine would walk through one by one."""
        if any(map(area.meets, self._spill_zones.values())):
            return area
        return area._replace(bottom=min(area.bottom, max(area.top, self._last_row) + 1))

    def subtotalled(self, area: Area, *, skip_hidden: bool) -> list[Area]:
        """The pieces of an area that SUBTOTAL counts."""
        area, sheet = self.used_part(area), self.book.sheets[area.sheet]
        hidden = {row for row in sheet.hidden_rows if area.top <= row <= area.bottom}
        if hidden and sheet.filtered:
            raise Unsupported("uses SUBTOTAL on filtered rows, which other inputs could change: clear the filter")
        skipped = {cell.row for cell in self._subtotals.within(area)} | (hidden if skip_hidden else set())
        if skipped and area.width > 1:
            columns = [area._replace(left=column, right=column) for column in range(area.left, area.right + 1)]
            return [piece for column in columns for piece in self.subtotalled(column, skip_hidden=skip_hidden)]
        edges = itertools.pairwise([area.top - 1, *sorted(skipped), area.bottom + 1])
        return [area._replace(top=above + 1, bottom=below - 1) for above, below in edges if below - above > 1]

    def _extent(self, formula: Formula) -> Area:
        """How far a dynamic array could grow."""
        sheet, top, left, bottom, right = area = formula.area
        below = self._obstacles.first(Area(sheet, bottom + 1, left, ROWS, left))
        beside = self._obstacles.first(Area(sheet, top, right + 1, top, COLUMNS))
        return area._replace(bottom=below.row - 1 if below else ROWS, right=beside.column - 1 if beside else COLUMNS)

    @cached_property
    def _obstacles(self) -> Index:
        formulas = self.book.formulas
        fixed = [cell for cell, formula in formulas.items() if not formula.spills or cell == formula.area.first]
        return Index([*fixed, *(self.book.values.keys() - formulas.keys() - self._inputs.keys())])

    @cached_property
    def _last_row(self) -> int:
        return max((cell.row for cell in (*self.book.values, *self.book.formulas, *self._inputs)), default=1)

    @cached_property
    def _numeric_texts(self) -> Index:
        values = itertools.chain(self.book.values.items(), self._inputs.items())
        texts = [cell for cell, value in values if isinstance(value, str) and any(map(str.isdigit, value))]
        return Index([*texts, *(cell for cell, formula in self.book.formulas.items() if _may_give_text(formula))])

    @cached_property
    def _subtotals(self) -> Index:
        return Index(cell for cell, formula in self.book.formulas.items() if "SUBTOTAL(" in formula.text.upper())


def _may_give_text(formula: Formula) -> bool:
    try:
        node = parse(formula.text)
    except (Unsupported, RecursionError):
        return True
    if not isinstance(node, Call) or node.name in ("&", ":") or node.name in functions.MAY_GIVE_TEXT:
        return True
    return node.name not in PRECEDENCE and node.name not in functions.SIGNATURES
