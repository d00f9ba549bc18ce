"""Each correction is still needed: the bare engine gets its formula wrong.

When one of these fails with a newer IronCalc, take that correction out and see whether the other tests still pass.
"""

import math

import ironcalc
import pytest

from surefoot.kinds.workbook.corrections import CORRECTIONS
from tests.kinds.workbook.test_formulas import CELLS

# By the name of the correction: a formula over CELLS, and its value by Excel's rules.
FAULTS = {
    "_by_criteria": ('=COUNTIF(B1:B4,"<>ant")', 3),
    "_date": ("=DATE(1900,1,1)", 1),
    "_date_part": ("=YEAR(0)", 1900),
    "_weekday": ("=WEEKDAY(0)", 7),
    "_time_part": ("=SECOND(0.5+1.6/86400)", 2),
    "_shifted_date": ("=EOMONTH(61,-2)", 31),
    "_yearfrac": ("=YEARFRAC(DATE(2030,3,31),DATE(2030,1,15))", 76 / 360),
    "_parsed_date": ('=DATEVALUE("15 Jan 2030")', 47498),
    "_text": ('=TEXT(1234.5,"#,##0")', "1,235"),
    "_match": ("=MATCH(9,A1:A9)", 4),
    "_table_lookup": ("=VLOOKUP(Z1,B1:C4,2,FALSE)", "#N/A"),
    "_lookup": ('=LOOKUP("zz",B1:B4)', "bee"),
    "_xmatch": ('=XMATCH("é",{"a","f"},-1)', 1),
    "_xlookup": ("=XLOOKUP(1,(A1:A4>1)*(C1:C4>20),C1:C4)", 30),
    "_sort": ('=INDEX(SORT({"f";"é"}),1)', "é"),
    "_sum": ("=SUM(1000.1,0.2,-1000.3)", 0),
    "_int": ("=INT(4.35*100)", 435),
    "_count": ("=COUNT(A1:A4*1)", 4),
    "_product": ("=PRODUCT(1+A1:A4)", 120),
    "_npv": ("=NPV(1,{2,4})", 2),
    "_deviation": ("=DEVSQ(B1:B2)", "#NUM!"),
    "_of_ranked": ("=LARGE(1/(A1:A4-1),1)", "#DIV/0!"),
    "_mod": ("=MOD(1,0.1)", 0.09999999999999995),
    "_of_lists": ("=SUMPRODUCT(B1,A1)", "#VALUE!"),
    "_paired_sum": ("=SUMXMY2(A1:A4,B1:B4)", 9),
    "_vdb": ("=VDB(1,0,14,13.5,14,1.25)", 0.03436314522734203),
    "_logic": ("=OR(TRUE,1/0)", "#DIV/0!"),
    "_offset": ("=SUM(OFFSET(A1:A2,1,0,,))", 5),
    "_indirect": ('=SUM(INDIRECT("Amounts"))', 100),
    "_of_first_cell": ("=N({5})", 5),
    "_positional": ('=LEFT(B1,"2")', "an"),
    "_upper": ('=UPPER("ß")', "ß"),
    "_fixed": ("=FIXED(1.005,2)", "1.01"),
    "_concat": ("=CONCAT(IF(A1:A4>2,A1:A4,0))", "0034"),
    "_textjoin": ('=TEXTJOIN("-",TRUE,A1:A2*2)', "2-4"),
    "_address": ('=ADDRESS(1,1,1,TRUE,"[Book1]Sheet1")', "[Book1]Sheet1!$A$1"),
    # Those that belong to no one function.
    "index_as_reference": ("=SUM(A1:INDEX(A1:A4,3))", 6),
    "tight": ("=A1+(A2&A3)", 24),
    "resolved": ("=ISNUMBER(CHOOSE(1,A1:A1,A2)+1)", True),
    "_over_elements": ("=SUMPRODUCT(--ISNUMBER(B1:B4),C1:C4)", 40),
    "text": ('="x"&0.1+0.2', "x0.3"),
    "compare": ("=1E-20=2E-20", False),
    "order": ('="é"<"f"', True),
    "without_residue": ("=1000.1+0.2-1000.3", 0),
    "_arguments": ("=AVERAGE(IF(A1:A4>2,C1:C4))", 35),
    "_choice": ("=SUM(CHOOSE({1,2},A1:A4,C1:C4))", 110),
}


def is_right_in_the_bare_engine(formula, expected):
    model = ironcalc.create("bare")
    for address, value in CELLS.items():
        update = model.update_cell_with_text if isinstance(value, str) else model.update_cell_with_number
        update(0, int(address[1]), ord(address[0]) - ord("A") + 1, value)
    model.new_defined_name("Amounts", None, "Sheet1!$C$1:$C$4")
    model.update_cell_with_formula(0, 9, 9, formula)
    model.add_sheet("Other")  # it now reads the formula back from its own text, where parentheses get lost
    model.evaluate()
    value = model.get_cell_value(0, 9, 9)
    assert value != "#NAME?"
    if isinstance(value, float) and isinstance(expected, int | float):
        return math.isclose(value, expected)
    return value == expected


def test_every_correction_has_a_fault_to_show():
    assert {correction.func.__name__ for correction in CORRECTIONS.values()} - FAULTS.keys() == set()


def test_a_sound_formula_counts_as_right():
    assert is_right_in_the_bare_engine('=SUMIF(B1:B4,"bee",C1:C4)', 20)


@pytest.mark.parametrize("correction", FAULTS)
def test_the_engine_still_needs(correction):
    assert not is_right_in_the_bare_engine(*FAULTS[correction]), f"{correction} may no longer be needed"
