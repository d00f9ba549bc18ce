"""One run, from the file to the values: the part that happens in the sandbox."""

import math
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from surefoot import Fail, File, sandboxed
from surefoot.kinds.workbook import reader, request
from surefoot.kinds.workbook.analysis import Analysis
from surefoot.kinds.workbook.book import RICH, Area, Book, Cell, Error, Index, Value
from surefoot.kinds.workbook.engine import Alarm, Alarms, engine_error
from surefoot.kinds.workbook.model import Model
from surefoot.kinds.workbook.noise import Noise
from surefoot.kinds.workbook.translation import Translation

RECURSION_LIMIT = 10_000  # a formula may add up a thousand terms
_TOLERANCE = 1e-9
_SOLVER_TOLERANCE = 1e-6  # Excel stops IRR and the like early
_NEGLIGIBLE = 1e-12


@sandboxed(timeout=120, memory="1GiB", max_result="16MiB")
def calculate(
    workbook: File | Path, inputs: Mapping[str, Any], outputs: Sequence[str], verify: bool, allow_errors: bool
) -> dict[str, Any]:
    sys.setrecursionlimit(RECURSION_LIMIT)
    try:
        with workbook.open() if isinstance(workbook, File) else workbook.open("rb") as stream:
            book = reader.read(stream)
    except (FileNotFoundError, IsADirectoryError):
        raise Fail("file_missing", f"workbook: there is no file {workbook.name}; check the path") from None
    return values_of(book, inputs, outputs, verify, allow_errors)


def values_of(
    book: Book, inputs: Mapping[str, Any], outputs: Sequence[str], verify: bool, allow_errors: bool
) -> dict[str, Any]:
    areas = request.output_areas(book, outputs)
    values = request.input_values(book, inputs)
    for cell in values.keys() & book.formulas.keys():
        _check_replaceable(book, cell)
    model = Model(book, values, areas.values())
    if verify:
        _self_check(book, model, list(areas.values()))
    model.put_inputs()
    if alarm := model.calculate_with_doubts():
        raise _refusal(book, alarm)

    def plain(cell: Cell) -> object:
        match value := model.value(cell):
            case Error(name) if allow_errors:
                return {"error": name}
            case Error(name):
                raise Fail("cell_error", f'{book.label(cell)} is {name}: check the inputs, or set "allow_errors": true')
            case float() if value.is_integer() and abs(value) < 2**53:
                return int(value)
        return value

    return {
        text: plain(area.first) if area.size == 1 else [[plain(cell) for cell in row] for row in area.rows()]
        for text, area in areas.items()
    }


def _check_replaceable(book: Book, cell: Cell) -> None:
    """A formula such as =TODAY() or a link to another workbook is itself an input. Any other is part of the logic."""
    formula = book.formulas[cell]
    translation = Translation(Analysis(book, {}), Alarms(book), formula)
    if formula.area.size > 1 or translation.reads or translation.reads_anywhere or not translation.understood:
        raise Fail(
            "input_is_formula",
            f"{book.label(cell)} is calculated, by ={formula.text[:200]}: give the cells that it reads instead",
        )


def _self_check(book: Book, model: Model, outputs: list[Area]) -> None:
    """Refuses unless the saved inputs give the saved outputs. Another formula that differs must not be read later."""
    _check_calculated(book, model)
    model.calculate()
    solves = any(translation.solves for translation in model.translations.values())
    remedy = "the saved value is stale, or the formula is not calculated here as in Excel"
    if book.manual:
        remedy = "calculation is set to manual, so press F9 in Excel and save again"
    differing = _differing(book, model, _SOLVER_TOLERANCE if solves else _TOLERANCE)
    suspects = {}
    for formula in model.translations:
        for cell in formula.area.cells():
            if cell in differing:
                saved, found = book.values.get(cell), model.value(cell)
                reason = f"was saved as {_shown(saved)}, but the saved inputs give {_shown(found)}: {remedy}"
                suspects[formula] = engine_error(cell, found) or Alarm(cell, "mismatch", reason)
                break
    for formula, alarm in suspects.items():
        model.suspect(formula, alarm)
    asked = Index(cell for area in outputs for cell in area.cells())
    if wrong := [alarm for formula, alarm in suspects.items() if asked.first(formula.area)]:
        raise _refusal(book, model.calculate_with_doubts() or wrong[0])


def _check_calculated(book: Book, model: Model) -> None:
    """Libraries that write workbooks leave a formula's value out, or store 0 and ask Excel to calculate."""
    only_zeros = book.asks_for_calculation and all(book.values.get(cell) in (0, None) for cell in book.formulas)
    for formula in model.translations:
        if only_zeros or formula.area.first not in book.values:
            raise Fail(
                "not_calculated",
                f"{book.label(formula.area.first)} has no saved value to check against, since no spreadsheet program "
                'has calculated it: open the workbook in one and save it, or set "verify": false',
            )


def _differing(book: Book, model: Model, tolerance: float) -> set[Cell]:
    """The cells whose value is not the saved one, apart from rounding."""
    differing: set[Cell] = set()
    close: dict[Cell, float] = {}
    apart: dict[Cell, float] = {}
    for cell in (cell for formula in model.translations for cell in formula.area.cells()):
        saved, found = book.values.get(cell), model.value(cell)
        if isinstance(saved, float) and isinstance(found, float):
            is_close = math.isclose(saved, found, rel_tol=tolerance, abs_tol=_NEGLIGIBLE)
            (close if is_close else apart)[cell] = abs(saved - found)
        elif not _same(saved, found):
            differing.add(cell)
    return differing | Noise(book, close).unexplained(apart) if apart else differing


def _same(saved: Value, found: Value) -> bool:
    if saved == RICH:
        return found in (Error("#CALC!"), Error("#SPILL!"))
    return type(saved) is type(found) and saved == found


def _shown(value: Value) -> str:
    return value.name if isinstance(value, Error) else repr(value)[:100]


def _refusal(book: Book, alarm: Alarm) -> Fail:
    return Fail(alarm.code, f"{book.label(alarm.cell)} {alarm.reason}")
