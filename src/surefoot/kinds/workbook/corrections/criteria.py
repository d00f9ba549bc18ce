"""COUNTIF, SUMIF and their like."""

import itertools

from surefoot.kinds.workbook.coercions import Doubt, call, checked
from surefoot.kinds.workbook.corrections.registry import corrects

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
