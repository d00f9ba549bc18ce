"""A workbook's formula: parsed, translated, and handed to the engine, which does not calculate it."""

import dataclasses
import io
import sys

from surefoot.kinds.workbook import functions, reader
from surefoot.kinds.workbook.book import Cell, Formula
from surefoot.kinds.workbook.calculation import RECURSION_LIMIT
from surefoot.kinds.workbook.model import Model
from surefoot.kinds.workbook.syntax import Unsupported, parse
from tests.fuzz.fuzzer import Target
from tests.kinds.workbook.books import make

_SEEDS = """
-A1^2+A2*(B1-3.5E+2)/50%&"a""b"
IF(A1>=2,SUM(A1:A3,'Two words'!B:B),IFERROR(1/0,#N/A))
VLOOKUP("ant",$A$1:$B$3,2,FALSE)<>INDEX(A1:B3,MATCH(2,A1:A3,0),1)
SUMPRODUCT((A1:A3>1)*{1;2;3},--(B1:B3="bee"))
_xlfn.LET(_xlpm.x,A1:A2,_xlpm.y,rate*2,SUM(_xlpm.x)+_xlpm.y)
SUM(Lines[Count],Lines[[#Totals],[Price]:[Count]],Lines[[#This Row],[Price]])
SUM('Sheet1:Two words'!A1,Sheet1!1:2,A1:OFFSET(A1,1,1))
SUBTOTAL(109,A1:A3)+SUMIF(A1:A3,">1",B1)+COUNTIFS(A1:A3,1,B1:B3,"a*")
SWITCH(A1,1,"a",2,"b",IFS(A2,CHOOSE({1,2},A1,),TRUE,0))
TEXT(DATE(2030,1,A1),"yyyy-mm-dd")&ROUND(NPV(0.1,A1:A3),2)
_xlfn.XLOOKUP(1,A1:A3,B1:B3,,0)+ROWS(_xlfn.ANCHORARRAY(A1))+_xlfn.SINGLE(cells)
AND(ISREF(cells),NOT(ISBLANK(B2)),SUBSTITUTE(B1,"a","")=MID(B1,2,9))
"""
_FUNCTIONS = sorted({*functions.SIGNATURES, *functions.SPECIAL_FORMS})
_WORDS = ", , ( ) () : ! $ # [ ] { } ; XFD1048576 A0 A:A rate cells loop Lines [1]Sheet1!A1"
_CELL = Cell(0, 2, 8)


def _table(_, sheet):
    columns = [{"header": "Price"}, {"header": "Count"}]
    sheet.add_table("D1:E4", {"name": "Lines", "columns": columns, "data": [[2, 3], [4, 5]], "total_row": True})


_BOOK = reader.read(
    make(
        io.BytesIO(),
        {"A1": 1, "A2": 2, "A3": 3, "B1": "ant", "B3": True, "Two words!B1": 7},
        names={"rate": "=0.2", "cells": "=Sheet1!$A$1:$A$3", "loop": "=loop+1"},
        finish=_table,
        in_memory=True,
    )
)


def translate(name, data):
    formula = Formula(data.decode(errors="replace"), _CELL, _CELL.area, array=name == "array")
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(RECURSION_LIMIT)
    try:
        model = Model(dataclasses.replace(_BOOK, formulas={_CELL: formula}), {}, [_CELL.area])
    finally:
        sys.setrecursionlimit(limit)
        parse.cache_clear()  # in use, its process ends after one workbook
    if not model.translations[formula].understood:
        raise Unsupported("has a part that is refused when a run gets to it")


TARGET = Target(
    translate,
    (Unsupported,),
    [(name, line.encode()) for line in _SEEDS.strip().splitlines() for name in ("plain", "array")],
    [word.encode() for word in _FUNCTIONS + _WORDS.split() * 6],
)
