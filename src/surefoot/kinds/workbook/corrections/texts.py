"""Functions of text. TEXT itself is in `formats`."""

from surefoot.kinds.workbook.coercions import Doubt, as_array, call, checked
from surefoot.kinds.workbook.corrections.registry import corrects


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
