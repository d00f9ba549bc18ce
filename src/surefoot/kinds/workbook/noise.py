"""Tells rounding noise from a real difference between Excel's numbers and the engine's.

A loan's last balance is what is left when large terms cancel: -2.5E-11 in Excel, and 0 here. Those share no digit, so
the difference is judged by the size of the terms.
"""

from collections.abc import Mapping
from typing import NamedTuple

from surefoot.kinds.workbook import references
from surefoot.kinds.workbook.book import Book, Cell, Index
from surefoot.kinds.workbook.references import Place
from surefoot.kinds.workbook.syntax import Call, Literal, Name, Node, Unsupported, parse

_OF_A_SUM = 1e-14  # as a share of its terms
_OF_INTEREST = 1e-11  # which compounds a rounding error over hundreds of periods
_SHARES = dict.fromkeys(["+", "-", "SUM", "AVERAGE"], _OF_A_SUM) | dict.fromkeys(
    ["CUMIPMT", "CUMPRINC", "FV", "IPMT", "NPV", "PPMT", "PV"], _OF_INTEREST
)
_MARGIN = 2


class _Estimate(NamedTuple):
    size: float = 0  # 0 where it is not known, which excuses nothing
    noise: float = 0


class Noise:
    def __init__(self, book: Book, harmless: Mapping[Cell, float]) -> None:
        """`harmless` has the differences of the cells that agree with Excel, which others may inherit."""
        self._book = book
        self._harmless = dict(harmless)
        self._sizes = {cell: abs(value) for cell, value in book.values.items() if isinstance(value, float)}
        self._numbers = Index(self._sizes)

    def unexplained(self, differences: Mapping[Cell, float]) -> set[Cell]:
        """Those of these cells that differ by more than noise."""
        ceiling = max(self._sizes.values(), default=0) * 1e-6  # spares a stale workbook the search
        pending = sorted(cell for cell, difference in differences.items() if difference <= max(ceiling, 1e-6))
        while True:
            for cell in pending:
                if differences[cell] <= _MARGIN * self._of_formula(cell):
                    self._harmless[cell] = differences[cell]
            if self._harmless.keys().isdisjoint(pending):
                return differences.keys() - self._harmless.keys()
            pending = [cell for cell in pending if cell not in self._harmless]

    def _of_formula(self, cell: Cell) -> float:
        formula = self._book.formulas[cell]
        try:
            return self._estimate(parse(formula.text), Place.of_formula(formula)).noise
        except (Unsupported, RecursionError):
            return 0

    def _estimate(self, node: Node, place: Place) -> _Estimate:
        match node:
            case Literal(text):
                return _Estimate(float(text) if text[:1].isdigit() else 0)
            case Name():
                defined = references.definition(self._book, node, place)
                return self._estimate(defined, place.of_names()) if defined else _Estimate()
            case Call(name, arguments):
                return _of_call(name, [self._estimate(argument, place) for argument in arguments])
        cells = [cell for area in references.areas(self._book, node, place) for cell in self._numbers.within(area)]
        size = max((self._sizes[cell] for cell in cells), default=0)
        return _Estimate(size, sum(self._harmless.get(cell, 0) for cell in cells))


def _of_call(name: str, operands: list[_Estimate]) -> _Estimate:
    match name, operands:
        case "(" | "-" | "ABS", [only]:
            return only
        case "*", [a, b]:
            return _Estimate(a.size * b.size, a.noise * b.size + b.noise * a.size)
        case "/", [a, b]:
            return _Estimate(a.size / b.size, a.noise / b.size) if b.size else _Estimate()
        case "^" | "POWER", _:
            return _Estimate(1, _OF_INTEREST)
        case "IF", [_, *branches]:
            operands = branches
    size = max((operand.size for operand in operands), default=0) if name in _SHARES else 0
    return _Estimate(size, sum(operand.noise for operand in operands) + size * _SHARES.get(name, 0))
