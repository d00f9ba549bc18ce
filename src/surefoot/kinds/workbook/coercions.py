"""Formulas that convert and compare one value as Excel does, where the engine does otherwise.

Each takes the engine's text for its operands, and may repeat that text. `doubt` gives a formula that has the run
refused if a condition holds (see `engine`), and `checked` has that formula calculated on the way to a value.
"""

from collections.abc import Callable

Doubt = Callable[[str, str], str]  # from a condition and the reason, which completes "the cell ..."

FIRST_SOUND_DAY = 61  # Excel takes 1900 for a leap year, and the engine does not
LAST_DAY = 2_958_465
EARLY_DATE = "calculates with a blank date, or one before March 1900"
COLLATED = "orders texts that differ in accents or punctuation, which depends on the language"
MISUSED = "uses a function in a way that is not supported"

_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MIGHT_BE_A_NUMBER = rf"(?i)^([^a-z]|({_MONTHS})[a-z]*|[ap]m?|e)*$"
# Such as 3-*, A-100, #1001, 3-456-1 and 1001-01: no number is written so, and no date has such a part, or four parts.
_CODE = r"(?i)^(.*[*?].*|[aep]-?\d.*|#\d.*|\d+([-/]\d+){3,}|(\d+[-/])+NO_DATE([-/]\d+)*|NO_DATE([-/]\d+)+)$".replace(
    "NO_DATE", r"(\d{3}|0\d{3}|1[0-8]\d\d|\d{5,})"
)
_DECIMAL = r"-?\$?(\d+|[1-9]\d?\d?(,\d\d\d)+)?(\.\d*)?(e[-+]?\d+)?%?"
_PLAINLY_A_NUMBER = rf"(?i)^ *({_DECIMAL}|\d\d\d\d-\d\d-\d\d|\d\d?(:\d\d)+( [ap]m)?) *$"


def call(name: str, *arguments: str) -> str:
    return f"{name}({','.join(arguments)})"


def checked(body: str, *doubts: str) -> str:
    if not doubts:
        return body
    return "LET(" + "".join(f"check_{number},{doubt}," for number, doubt in enumerate(doubts)) + f"{body})"


def as_array(value: str) -> str:
    return f"IF({{1}},{value})"


def each(values: str, body: str) -> str:
    """An array of `body`, in which `k_` is each of the values."""
    return f"MAP({as_array(values)},LAMBDA(k_,{body}))"


def fifteen_digits(x: str) -> str:
    return f"IF(SIGN({x})=0,0,ROUND({x},14-INT(LOG10(ABS({x})))))"


def is_unclear_number(text: str) -> str:
    """Text such as 1,5 or 01/02/2030, which Excel reads by the region's rules, or in a way that the engine lacks."""
    looks = f'AND(REGEXTEST({text},"[0-9]"),REGEXTEST({text},"{_MIGHT_BE_A_NUMBER}"))'
    return f'IF({looks},OR(ISERROR({text}+0),NOT(REGEXTEST({text},"{_PLAINLY_A_NUMBER}"))),FALSE)'


def doubt_number_in(doubt: Doubt, text: str) -> str:
    reason = 'reads a number or date from text whose meaning depends on the region: give a number, or {"date": ...}'
    return doubt(is_unclear_number(text), reason)


def number(doubt: Doubt, x: str) -> str:
    return f"IF(ISTEXT({x}),{checked(f'IFERROR({x}+0,{x})', doubt_number_in(doubt, x))},{x})"


def date(doubt: Doubt, x: str) -> str:
    return checked(x, doubt(f"AND({x}+0>=0,{x}+0<{FIRST_SOUND_DAY})", EARLY_DATE))


def text(doubt: Doubt, x: str) -> str:
    """The engine would write 0.1+0.2 as 0.30000000000000004."""
    extreme = f"OR(ABS({x})>=1E+20,LEN(digits_)>20,AND(SIGN({x}),ABS({x})<1E-9))"
    exponent = doubt(extreme, "turns a very large or small number into text: use TEXT or ROUND")
    return f'IF(ISNUMBER({x}),LET(digits_,{fifteen_digits(x)}&"",{checked("digits_", exponent)}),{x})'


def caught(doubt: Doubt, x: str) -> str:
    """The engine has errors of its own for what it cannot do, which IFERROR must not hide."""
    return checked(x, doubt(f"OR(ERROR.TYPE({x})={{101,102}})", MISUSED))


def truth(doubt: Doubt, x: str) -> str:
    return checked(x, doubt(f"ISTEXT({x})", "takes text for true or false"))


def criterion(doubt: Doubt, x: str) -> str:
    operand = f'REGEXREPLACE({x},"^[<>=]+","")'
    formatted = f'AND(REGEXTEST({operand},"[$%,:]"),ISNUMBER({operand}+0))'
    ordered_text = f'AND(REGEXTEST({x},"^(<=|>=|<[^>=]|>[^=])."),ISERROR({operand}+0))'
    regional = f'IF(REGEXTEST({operand},"{_CODE}"),FALSE,{is_unclear_number(operand)})'
    unclear = f"OR({regional},{formatted},{ordered_text})"
    reason = "has a criterion that orders text, or holds a formatted number or date: compare with a plain number"
    return checked(x, doubt(f"IF(ISTEXT({x}),{unclear},FALSE)", reason))


def is_collated(x: str) -> str:
    """Text that Excel orders by the language's rules, and the engine by code point."""
    return f'IF(ISTEXT({x}),REGEXTEST({x},"[^A-Za-z0-9 ]"),FALSE)'


def is_unclear_order(a: str, b: str) -> str:
    """Whether the language could order two texts otherwise than the engine does.

    It cannot if they first differ in a plain character, and come in the same order without the hyphens and apostrophes
    that Excel skips.
    """
    bare_a, bare_b = (f'REGEXREPLACE({x},"[\'-]","")' for x in (a, b))
    same = "MAP(SEQUENCE(LEN(a_)+2),LAMBDA(n_,IF(MID(a_,n_,1)=MID(b_,n_,1),1,0)))"
    odd = f"LET(first_,XMATCH(0,{same}),{is_collated('MID(a_,first_,1)&MID(b_,first_,1)')})"
    unclear = f"LET(a_,{bare_a},b_,{bare_b},IF(a_=b_,TRUE,IF(IF({a}<{b},a_>b_,a_<b_),TRUE,IFERROR({odd},TRUE))))"
    texts = f'AND(ISTEXT({a}),ISTEXT({b}),{a}<>{b},{a}<>"",{b}<>"")'
    return f"IF(IFERROR({texts},FALSE),IF(OR({is_collated(a)},{is_collated(b)}),{unclear},FALSE),FALSE)"


def compare(operator: str, a: str, b: str) -> str:
    """The engine takes all numbers below 1E-16 for equal."""
    tiny = f"IF(AND(ISNUMBER({a}),ISNUMBER({b})),ABS({a})+ABS({b})<1)"
    return f"IF({tiny},{a}*2^900{operator}{b}*2^900,{a}{operator}{b})"


def order(doubt: Doubt, operator: str, a: str, b: str) -> str:
    return checked(compare(operator, a, b), doubt(is_unclear_order(a, b), COLLATED))


def without_residue(result: str, operand: str) -> str:
    """Excel makes a formula's last addition zero if all that is left is the rounding error of its operands."""
    tiny = f"IF(ABS(sum_)*1E+3<1,ABS(sum_)*2^50<{operand},FALSE)"
    return f"LET(sum_,{result},IF({tiny},0,sum_))"
