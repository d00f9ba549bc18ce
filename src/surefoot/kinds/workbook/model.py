"""The part of a workbook that the outputs need, ready to be calculated."""

from collections.abc import Iterable, Mapping

from surefoot.kinds.workbook.analysis import Analysis
from surefoot.kinds.workbook.book import Area, Book, Cell, Error, Formula, Index, Value
from surefoot.kinds.workbook.engine import Alarm, Alarms, Engine, engine_error
from surefoot.kinds.workbook.translation import Translation

_PLAIN_ERRORS = ("#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!")


class Model:
    def __init__(self, book: Book, inputs: Mapping[Cell, Value], outputs: Iterable[Area]) -> None:
        self._book = book
        self._inputs = inputs
        self._analysis = Analysis(book, inputs)
        self._alarms = Alarms(book)
        self._watched = list(outputs)
        self.translations: dict[Formula, Translation] = {}
        self._gather()
        self._engine = Engine(book, self._alarms)
        self._load()

    def value(self, cell: Cell) -> Value:
        return self._engine.get(cell)

    def calculate(self) -> None:
        """Deaf to doubts: for values that are only to be compared."""
        self._engine.calculate()

    def put_inputs(self) -> None:
        book = self._book
        if book.pivots and any(book.values.get(cell) != value for cell, value in self._inputs.items()):
            filled = Index(book.values)
            for cell in (cell for area in book.pivots for cell in filled.within(area)):
                self._put_refused(cell, "is in a pivot table, which does not follow the inputs: use SUMIFS")
        for cell, value in self._inputs.items():
            self._engine.put(cell, value)

    def suspect(self, formula: Formula, alarm: Alarm) -> None:
        """From now on, whatever reads this formula sets off the alarm."""
        text = f"LET(suspect_,{self.translations[formula].text},check_,{self._alarms.add(*alarm)}+0,suspect_)"
        self._engine.put_formula(formula, text if formula.spills or formula.area.size > 1 else f"@{text}")

    def calculate_with_doubts(self) -> Alarm | None:
        """Returns the reason, if there is one, not to trust the outputs."""
        alarms = self._engine.calculate_watching(self._watched)
        if not alarms and self._suspect_engine_errors():
            alarms = self._engine.calculate_watching(self._watched)
        return self._first_cause(alarms) if alarms else None

    def _first_cause(self, alarms: list[Alarm]) -> Alarm:
        """The most telling one: a named fault before a mere difference, and a cause before its effects."""
        alarms = [alarm for alarm in alarms if alarm.code != "mismatch"] or alarms
        cells = Index(alarm.cell for alarm in alarms)
        for alarm in alarms:
            formula = self._book.formulas.get(alarm.cell)
            if formula not in self.translations or not any(map(cells.first, self.translations[formula].reads)):
                return alarm
        return alarms[0]

    def _suspect_engine_errors(self) -> bool:
        """A cell with an error that Excel does not have matters if the outputs read it, even through IFERROR."""
        broken = {
            formula: alarm
            for formula in self.translations
            for cell in formula.area.cells()
            if (alarm := engine_error(cell, self.value(cell)))
        }
        for formula, alarm in broken.items():
            self.suspect(formula, alarm)
        return bool(broken)

    def _gather(self) -> None:
        formulas = self._book.formulas
        unread = Index(formulas.keys() - self._inputs.keys())
        extents = {formula: extent for formula, extent in self._analysis.extents.items() if extent.size > 1}
        areas, seen = list(self._watched), set()
        while areas:
            if (area := areas.pop()) in seen:
                continue
            seen.add(area)
            # A dynamic array matters to a cell that it could fill, even where a fault keeps it from doing so.
            for formula in [
                formula for formula, extent in extents.items() if area.meets(extent) and area != extent.first.area
            ]:
                del extents[formula]
                self._watched.append(formula.area.first.area)
                areas.append(formula.area)
            for formula in dict.fromkeys(formulas[cell] for cell in unread.take(area)):
                if formula not in self.translations:
                    translation = self.translations[formula] = Translation(self._analysis, self._alarms, formula)
                    areas += self._book.everywhere() if translation.reads_anywhere else translation.reads

    def _load(self) -> None:
        for cell, value in self._book.values.items():
            if self._book.formulas.get(cell) in self.translations:
                continue
            if isinstance(value, Error) and value.name not in _PLAIN_ERRORS:
                self._put_refused(cell, f"holds {value.name[:50]}, which is not supported")
            else:
                self._engine.put(cell, value)
        for formula, translation in self.translations.items():
            self._engine.put_formula(formula, translation.text)

    def _put_refused(self, cell: Cell, reason: str) -> None:
        self._engine.put_formula(Formula("", cell, cell.area), self._alarms.add(cell, "unsupported", reason))
