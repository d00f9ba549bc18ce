"""Looking up and sorting."""

from surefoot.kinds.workbook.coercions import (
    COLLATED,
    Doubt,
    as_array,
    call,
    checked,
    each,
    is_collated,
    is_unclear_order,
)
from surefoot.kinds.workbook.corrections.registry import corrects


def _exact(doubt: Doubt, x: str, keys: str, found: str) -> str:
    unclear = doubt(f"ISNUMBER(MATCH(0,{as_array(keys)},0))", "looks up a blank among keys that include 0")
    return f"IF(ISBLANK({x}),{checked('#N/A', unclear)},IF(ISERROR({x}),{x},{found}))"


def _has_unclear_place(x: str, keys: str) -> str:
    any_collated = f"OR({is_collated(x)},{each(keys, is_collated('k_'))})"  # which is quicker to ask
    return f"IF({any_collated},OR({each(keys, is_unclear_order(x, 'k_'))}),FALSE)"


def _nearest(doubt: Doubt, x: str, keys: str, before: str = "<") -> str:
    """Where any binary search must end, given that it skips keys of other types. Unsorted keys have no such place."""
    sides = each(keys, f"IF(ISBLANK(k_),0,IF(TYPE(k_)=TYPE({x}),IF(k_{before}{x},1,IF(k_={x},2,3)),0))")
    unsorted = "OR(IFNA(XMATCH(3,sides_)<last_,FALSE),IFNA(XMATCH(2,sides_)<below_,FALSE))"
    body = checked(
        "IF(last_=0,#N/A,last_)",
        doubt(unsorted, "looks up the nearest key among keys that are not sorted"),
        doubt(f"AND(ISBLANK({x}),last_>0)", "looks up the key nearest to a blank"),
        doubt(f"IF(ISTEXT({x}),{_has_unclear_place(x, keys)})", COLLATED),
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
    unclear = f'LET(key_,{key}&"",OR({_has_unclear_place(x, keys)},{_has_unclear_place("key_", keys)}))'
    collated = doubt(f"IF(AND(ISTEXT({x}),{inexact}),{unclear})", COLLATED)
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
