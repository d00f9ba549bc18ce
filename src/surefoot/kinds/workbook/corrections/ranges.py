"""Functions that give a reference."""

from surefoot.kinds.workbook.coercions import Doubt, call, checked
from surefoot.kinds.workbook.corrections.registry import corrects


@corrects("OFFSET")
def _offset(name: str, doubt: Doubt, base: str, down: str, across: str, height: str = "", width: str = "") -> str:
    return call(name, base, down or "0", across or "0", height or f"ROWS({base})", width or f"COLUMNS({base})")


@corrects("INDIRECT")
def _indirect(name: str, doubt: Doubt, text: str, a1: str = "TRUE") -> str:
    unknown = f'OR(NOT({a1 or "FALSE"}),AND({text}<>"",ISERROR(ROWS(INDIRECT({text})))))'
    return checked(f"INDIRECT({text})", doubt(unknown, "gives INDIRECT what is not an address such as Sheet1!B2"))


def index_as_reference(doubt: Doubt, area: str, row: str = "", column: str | None = None, part: str = "1") -> str:
    """The engine's INDEX gives a single cell's value, where the likes of A1:INDEX(...) need the cell."""
    if column is None:
        row, column = f"IF(ROWS({area})=1,0,{row or 0})", f"IF(ROWS({area})=1,{row or 0},0)"
    cell = f"OFFSET({area},MAX(i_-1,0),MAX(j_-1,0),IF(i_=0,ROWS({area}),1),IF(j_=0,COLUMNS({area}),1))"
    outside = f"OR(i_>ROWS({area}),j_>COLUMNS({area}),{part or 1}<>1)"
    return f"LET(i_,INT({row or 0}),j_,INT({column or 0}),IF(MIN(i_,j_)<0,#VALUE!,IF({outside},#REF!,{cell})))"
