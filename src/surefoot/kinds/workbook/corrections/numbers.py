"""Arithmetic, statistics and logic."""

from surefoot.kinds.workbook.coercions import Doubt, as_array, call, checked, each, fifteen_digits, without_residue
from surefoot.kinds.workbook.corrections.registry import corrects


@corrects("SUM")
def _sum(name: str, doubt: Doubt, *numbers: str) -> str:
    return without_residue(call(name, *numbers), call("MAX", *numbers))


@corrects("INT")
def _int(name: str, doubt: Doubt, x: str) -> str:
    return f"IF(ABS({x})<1E+14,INT({fifteen_digits(x + '+0')}),INT({x}))"


@corrects("COUNT")
def _count(name: str, doubt: Doubt, *lists: str) -> str:
    """The engine's sees no numbers in an array."""
    terms = (f"IF(COUNT({x})>0,COUNT({x}),SUM({each(x, 'ISNUMBER(k_)*1')}))" if x else "1" for x in lists)
    return f"CHOOSE(1,{'+'.join(terms)})"


@corrects("PRODUCT")
def _product(name: str, doubt: Doubt, *lists: str) -> str:
    step = "LAMBDA(all_,k_,IF(OR(ISNUMBER(k_),ISERROR(k_)),all_*k_,all_))"
    product = "*".join(f"REDUCE(1,{as_array(x)},{step})" for x in lists)
    return f"{product}*SIGN({_count(name, doubt, *lists)})"


@corrects("NPV")
def _npv(name: str, doubt: Doubt, rate: str, *flows: str) -> str:
    unseen = f"{call('COUNT', *flows)}<>{_count(name, doubt, *flows)}"
    return checked(call(name, rate, *flows), doubt(unseen, "gives NPV an array: put the values in cells"))


@corrects("AVEDEV DEVSQ")
def _deviation(name: str, doubt: Doubt, *lists: str) -> str:
    return f"IF({call('SUM', *lists)}*0+{_count(name, doubt, *lists)}=0,#NUM!,{call(name, *lists)})"


@corrects("LARGE SMALL PERCENTILE PERCENTILE.EXC PERCENTILE.INC QUARTILE QUARTILE.EXC QUARTILE.INC TRIMMEAN")
def _of_ranked(name: str, doubt: Doubt, numbers: str, *rest: str) -> str:
    """The engine makes every error in an array #VALUE!."""
    return f"IF(ISERROR(SUM({numbers})),SUM({numbers}),{call(name, numbers, *rest)})"


@corrects("MOD")
def _mod(name: str, doubt: Doubt, x: str, divisor: str) -> str:
    """Whether MOD(1,0.1) is 0 or nearly 0.1 depends on how the rounding errors fall."""
    on_edge = f"AND(MOD({divisor}*2^20,1)<>0,ABS({x})>ABS({divisor}),ABS(MOD({x}/{divisor}+0.5,1)-0.5)<1E-9)"
    reason = "takes MOD of a multiple of a decimal fraction: scale both to whole numbers"
    return checked(call(name, x, divisor), doubt(on_edge, reason))


@corrects("MODE MODE.SNGL SUMPRODUCT")
def _of_lists(name: str, doubt: Doubt, *lists: str) -> str:
    """Excel skips text in a range, but not in a single cell."""
    lone = call("OR", *(f"IF(ROWS({x})*COLUMNS({x})=1,NOT(ISNUMBER(@CHOOSE(1,{x}))))" for x in lists))
    return checked(call(name, *lists), doubt(lone, f"gives {name} a single value that is not a number"))


@corrects("SUMX2MY2 SUMX2PY2 SUMXMY2")
def _paired_sum(name: str, doubt: Doubt, xs: str, ys: str) -> str:
    count = _count(name, doubt, xs, ys)
    full = f"AND(ROWS({xs})=ROWS({ys}),COLUMNS({xs})=COLUMNS({ys}),{count}=2*ROWS({xs})*COLUMNS({xs}))"
    terms = {"SUMX2MY2": "{}^2-{}^2", "SUMX2PY2": "{}^2+{}^2", "SUMXMY2": "({}-{})^2"}[name].format(xs, ys)
    return checked(f"SUM({terms})", doubt(f"NOT({full})", f"gives {name} ranges that differ in shape or lack numbers"))


@corrects("VDB")
def _vdb(name: str, doubt: Doubt, cost: str, salvage: str, life: str, start: str, end: str, *rest: str) -> str:
    # The engine goes wrong once it has switched to the straight line, which is where both ways differ.
    fractional = f"OR(MOD({life},1),MOD({start},1),MOD({end},1))"
    declining = call(name, cost, salvage, life, start, end, rest[0] if rest and rest[0] else "2", "TRUE")
    switched = doubt(f"AND({fractional},vdb_<>{declining})", "uses VDB's straight line for a part of a period")
    return f"LET(vdb_,{call(name, cost, salvage, life, start, end, *rest)},{checked('vdb_', switched)})"


@corrects("AND OR")
def _logic(name: str, doubt: Doubt, *values: str) -> str:
    """The engine stops at the value that decides, and misses an error after it."""
    return f"IF({call('XOR', *values)}*0=0,{call(name, *values)})"
