"""Formulas that stand in for the functions that the engine gets wrong for some arguments.

Each takes what the formulas in `coercions` take. The arguments are already converted, and an omitted one is empty.
"""

import itertools
from collections.abc import Callable
from functools import partial

from surefoot.kinds.workbook import formats
from surefoot.kinds.workbook.coercions import (
    COLLATED,
    EARLY_DATE,
    FIRST_SOUND_DAY,
    LAST_DAY,
    Doubt,
    as_array,
    checked,
    doubt_number_in,
    each,
    fifteen_digits,
    is_collated,
    without_residue,
)

Correction = Callable[..., str]
CORRECTIONS: dict[str, Correction] = {"TEXT": formats.text}


def corrects(names: str) -> Callable[[Correction], Correction]:
    def register(correction: Correction) -> Correction:
        CORRECTIONS.update({name: partial(correction, name) for name in names.split()})
        return correction

    return register


def call(name: str, *arguments: str) -> str:
    return f"{name}({','.join(arguments)})"


# Numbers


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


# Dates


@corrects("DATE")
def _date(name: str, doubt: Doubt, year: str, month: str, day: str) -> str:
    """Counts days from the start of the month, which also crosses the 29 February 1900 that only Excel has."""
    year, month, day = (f"CHOOSE(1,{part}+0)" for part in (year, month, day))
    start = f"DATE(IF(AND({year}>=0,{year}<1900),{year}+1900,{year}),{month},1)"
    odd_day = doubt(f"OR(ABS({day})>32767,MOD({day},1)*{day}<0)", "gives DATE a day that is out of range")
    early = doubt(f"AND(OR(INT({year})={{0,1900}}),{month}<1)", EARLY_DATE)
    result = checked(f"IF(OR(day_<0,day_>{LAST_DAY}),#NUM!,day_)", odd_day, early)
    return f"LET(start_,{start},day_,start_-IF(start_<{FIRST_SOUND_DAY},1,0)+INT({day})-1,{result})"


@corrects("YEAR MONTH DAY")
def _date_part(name: str, doubt: Doubt, x: str) -> str:
    early = {"YEAR": "1900", "MONTH": f"IF({x}+0<32,1,2)", "DAY": f"INT({x})-IF({x}+0<32,0,31)"}[name]
    return f"IF(AND({x}+0>=0,{x}+0<{FIRST_SOUND_DAY}),{early},{name}({x}))"


@corrects("WEEKDAY")
def _weekday(name: str, doubt: Doubt, x: str, *numbering: str) -> str:
    return call(name, f"IF(AND({x}+0>=0,{x}+0<{FIRST_SOUND_DAY}),{x}+70,{x})", *numbering)


@corrects("HOUR MINUTE SECOND")
def _time_part(name: str, doubt: Doubt, x: str) -> str:
    """Excel rounds to the second first."""
    seconds, wrap = {"HOUR": (3600, 24), "MINUTE": (60, 60), "SECOND": (1, 60)}[name]
    return f"IF(OR({x}+0<0,{x}+0>={LAST_DAY + 1}),#NUM!,MOD(INT(ROUND({x}*86400,0)/{seconds}),{wrap}))"


@corrects("EDATE EOMONTH WORKDAY WORKDAY.INTL")
def _shifted_date(name: str, doubt: Doubt, *arguments: str) -> str:
    return f"LET(day_,{call(name, *arguments)},{checked('day_', doubt(f'day_<{FIRST_SOUND_DAY}', EARLY_DATE))})"


@corrects("YEARFRAC")
def _yearfrac(name: str, doubt: Doubt, start: str, end: str, *basis: str) -> str:
    return f"IF({start}+0>{end}+0,{call(name, end, start, *basis)},{call(name, start, end, *basis)})"


@corrects("DATEVALUE TIMEVALUE")
def _parsed_date(name: str, doubt: Doubt, text: str) -> str:
    return checked(call(name, text), doubt_number_in(doubt, text))


# Text


@corrects("N T")
def _of_first_cell(name: str, doubt: Doubt, x: str) -> str:
    several = doubt(f"ROWS({x})*COLUMNS({x})>1", f"gives {name} more than one cell")
    return checked(f"{name}(@{as_array(x)})", several)


@corrects("LEFT RIGHT MID LEN REPLACE FIND SEARCH")
def _positional(name: str, doubt: Doubt, *arguments: str) -> str:
    if name in ("LEFT", "RIGHT", "MID"):
        arguments = (arguments[0], *(f"{count}+0" for count in arguments[1:]))
    text = arguments[name in ("FIND", "SEARCH")]
    wide = rf'REGEXTEST({text},"[\x{{10000}}-\x{{10FFFF}}]")'
    return checked(call(name, *arguments), doubt(wide, "counts the characters of text with an emoji or the like"))


@corrects("UPPER")
def _upper(name: str, doubt: Doubt, text: str) -> str:
    """The engine writes ß as SS."""
    return checked(f"UPPER({text})", doubt(f"LEN(UPPER({text}))<>LEN({text})", "gives UPPER a ß or the like"))


@corrects("FIXED DOLLAR")
def _fixed(name: str, doubt: Doubt, x: str, places: str = "2", *rest: str) -> str:
    return call(name, f"ROUND({x},{places or 2})", places or "2", *rest)


@corrects("CONCAT")
def _concat(name: str, doubt: Doubt, *texts: str) -> str:
    return "&".join(f'REDUCE("",{as_array(text)},LAMBDA(all_,k_,all_&k_))' for text in texts)


@corrects("TEXTJOIN")
def _textjoin(name: str, doubt: Doubt, separator: str, skip_empty: str, *texts: str) -> str:
    separator = separator or '""'
    step = f'LAMBDA(all_,k_,IF(AND(IF({skip_empty or "TRUE"},1,0),k_=""),all_,all_&{separator}&k_))'
    joined = "&".join(f'REDUCE("",{as_array(text)},{step})' for text in texts)
    return f"MID({joined},LEN({separator})+1,32767)"


@corrects("ADDRESS")
def _address(name: str, doubt: Doubt, *arguments: str) -> str:
    sheets = [doubt(f'REGEXTEST({sheet},"[^A-Za-z0-9 ]")', "gives ADDRESS a path") for sheet in arguments[4:]]
    return checked(call(name, *arguments), *sheets)


@corrects("HYPERLINK")
def _hyperlink(name: str, doubt: Doubt, target: str, label: str = "") -> str:
    return label or target


# Criteria

_NO_TEXT = '"<>*"'


def _is_unequal_text(criterion: str) -> str:
    plain = f'AND(REGEXTEST({criterion},"^<>[^*?]+$"),NOT(REGEXTEST({criterion},"(?i)^<>(true|false|#.*)$")))'
    return f"IFERROR(AND({plain},ISERROR(MID({criterion},3,255)+0)),FALSE)"


@corrects("COUNTIF COUNTIFS SUMIF SUMIFS AVERAGEIF AVERAGEIFS MAXIFS MINIFS")
def _by_criteria(name: str, doubt: Doubt, *arguments: str) -> str:
    """The engine's "<>text" misses every cell that holds no text. "<>*" finds those."""
    if name in ("SUMIF", "AVERAGEIF"):
        tested, criterion, *rest = arguments
        values = f"OFFSET({rest[0]},0,0,ROWS({tested}),COLUMNS({tested}))" if rest and rest[0] else tested
        arguments = (values, tested, criterion)
    name = name.removesuffix("S") + "S"
    start = 0 if name == "COUNTIFS" else 1
    lead, pairs = arguments[:start], arguments[start:]
    ranges, criteria = pairs[::2], pairs[1::2]
    unequal = {i: _is_unequal_text(c) for i, c in enumerate(criteria) if c[:1] != '"' or c.startswith('"<>')}
    result = call(name, *arguments)
    if additive := name in ("COUNTIFS", "SUMIFS"):
        for i, is_unequal in unequal.items():
            result += f"+IF({is_unequal},{call(name, *lead, *pairs[: 2 * i + 1], _NO_TEXT, *pairs[2 * i + 2 :])},0)"
    # What is still missed: any row for the other functions, and for these a row that two criteria miss.
    for group in itertools.combinations(unequal, 2 if additive else 1):
        missed = call("COUNTIFS", *(f"{ranges[i]},{_NO_TEXT}" for i in group), *(f'{v},">-1E+307"' for v in lead))
        condition = f"IF({call('AND', *(unequal[i] for i in group))},{missed}>0)"
        result = checked(result, doubt(condition, 'tests cells that hold no text with "<>text": fill the blanks'))
    first, *others = (*lead, *ranges)
    same = [f"ROWS({first})=ROWS({other}),COLUMNS({first})=COLUMNS({other})" for other in others]
    return f"IF({call('AND', *same)},{result},#VALUE!)" if same else result


# Lookups


def _exact(doubt: Doubt, x: str, keys: str, found: str) -> str:
    unclear = doubt(f"ISNUMBER(MATCH(0,{as_array(keys)},0))", "looks up a blank among keys that include 0")
    return f"IF(ISBLANK({x}),{checked('#N/A', unclear)},IF(ISERROR({x}),{x},{found}))"


def _any_collated(x: str, keys: str) -> str:
    return f"OR({is_collated(x)},{each(keys, is_collated('k_'))})"


def _nearest(doubt: Doubt, x: str, keys: str, before: str = "<") -> str:
    """Where any binary search must end, given that it skips keys of other types. Unsorted keys have no such place."""
    sides = each(keys, f"IF(ISBLANK(k_),0,IF(TYPE(k_)=TYPE({x}),IF(k_{before}{x},1,IF(k_={x},2,3)),0))")
    unsorted = "OR(IFNA(XMATCH(3,sides_)<last_,FALSE),IFNA(XMATCH(2,sides_)<below_,FALSE))"
    body = checked(
        "IF(last_=0,#N/A,last_)",
        doubt(unsorted, "looks up the nearest key among keys that are not sorted"),
        doubt(f"AND(ISBLANK({x}),last_>0)", "looks up the key nearest to a blank"),
        doubt(f"IF(ISTEXT({x}),{_any_collated(x, keys)})", COLLATED),
    )
    below, equal = (f"IFNA(XMATCH({side},sides_,0,-1),0)" for side in (1, 2))
    return f"IF(ISERROR({x}),{x},LET(sides_,{sides},below_,{below},last_,MAX(below_,{equal}),{body}))"


@corrects("MATCH")
def _match(name: str, doubt: Doubt, x: str, keys: str, order: str = "1") -> str:
    exact = _exact(doubt, x, keys, f"MATCH({x},{keys},0)")
    nearest = f"IF({order}+0>0,{_nearest(doubt, x, keys)},{_nearest(doubt, x, keys, '>')})"
    return exact if order in ("", "0", "FALSE") else f"IF({order}+0=0,{exact},{nearest})"


@corrects("VLOOKUP HLOOKUP")
def _table_lookup(name: str, doubt: Doubt, x: str, table: str, index: str, nearest: str = "TRUE") -> str:
    def at(key: str, line: str) -> str:
        return call("INDEX", table, key, line) if name == "VLOOKUP" else call("INDEX", table, line, key)

    keys = at("0", "1")
    found = _exact(doubt, x, keys, call(name, x, table, index, "FALSE"))
    if nearest not in ("", "0", "FALSE"):
        near = at(_nearest(doubt, x, keys), f"IF({index}+0<1,#VALUE!,{index})")
        found = near if nearest in ("1", "TRUE") else f"IF({nearest},{near},{found})"
    return f"IF(ISERROR({index}+0)>ISERROR({x}),{index}+0,{found})"


@corrects("LOOKUP")
def _lookup(name: str, doubt: Doubt, x: str, keys: str, results: str = "") -> str:
    if results:
        found = f"INDEX({results},at_)"
        short = doubt(f"at_>ROWS({results})*COLUMNS({results})", "gives LOOKUP fewer results than keys")
        return f"LET(at_,{_nearest(doubt, x, keys)},{checked(found, short)})"
    across = _table_lookup("HLOOKUP", doubt, x, keys, f"ROWS({keys})")
    return f"IF(COLUMNS({keys})>ROWS({keys}),{across},{_table_lookup('VLOOKUP', doubt, x, keys, f'COLUMNS({keys})')})"


@corrects("XMATCH")
def _xmatch(name: str, doubt: Doubt, x: str, keys: str, match: str = "", search: str = "") -> str:
    found = f"XMATCH({x},{keys},{match or 0},{search or 1})"
    if match in ("", "0", "2"):
        return found
    key = f"INDEX({keys},at_)"
    inexact = f"AND(ABS({match})=1,{key}<>{x})"
    blank = doubt(f"AND(ABS({match})=1,ISBLANK({key})<>ISBLANK({x}))", "looks up the nearest key among blanks")
    collated = doubt(f"IF(AND(ISTEXT({x}),{inexact}),{_any_collated(x, keys)})", COLLATED)
    return f"LET(at_,{found},{checked('at_', blank, collated)})"


@corrects("XLOOKUP")
def _xlookup(name: str, doubt: Doubt, x: str, keys: str, results: str, otherwise: str = "", *modes: str) -> str:
    """The engine's finds nothing in an array, and cannot give a whole row."""
    down = f"AND(COLUMNS({keys})=1,ROWS({keys})=ROWS({results}))"
    across = f"AND(ROWS({keys})=1,COLUMNS({keys})=COLUMNS({results}))"
    found = f"IF(ISNA(place_),{otherwise or '#N/A'},IF({down},INDEX({results},place_,0),INDEX({results},0,place_)))"
    place = _xmatch(name, doubt, x, keys, *modes)
    return f"IF(ISERROR({x}),{x},IF(OR({down},{across}),LET(place_,{place},{found}),#VALUE!))"


@corrects("SORT SORTBY")
def _sort(name: str, doubt: Doubt, *arguments: str) -> str:
    keys = arguments[:1] if name == "SORT" else arguments[1::2]
    return checked(call(name, *arguments), *(doubt(f"OR({each(key, is_collated('k_'))})", COLLATED) for key in keys))


# References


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
