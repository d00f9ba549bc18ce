"""From a value as someone sent it to what a field can hold. A refusal never repeats the value."""

import re
import unicodedata
from datetime import date, time
from decimal import Decimal

from surefoot import Fail
from surefoot.kinds.pdf.form import Flag, FormField, Option

_LONGEST_TEXT = 50_000
_MOST_DIGITS = 100
_OPTIONS_SHOWN = 20
_LINE_BREAK = re.compile(r"\r\n|[\r\v\f\x85\u2028\u2029]")
_TRUTHS = {
    **dict.fromkeys(["true", "yes", "y", "on", "1", "x", "checked"], True),
    **dict.fromkeys(["false", "no", "n", "off", "0", "unchecked", ""], False),
}


def as_text(field: FormField, value: object) -> str:
    text = unicodedata.normalize("NFC", _LINE_BREAK.sub("\n", _spelled(value)))
    if field.type == "choice" or Flag.MULTILINE not in field.flags:
        text = text.strip("\n")
        if "\n" in text:
            raise Fail("bad_value", "it holds one line, and the text has a line break: join the lines")
    if len(text) > (most := min(field.max_length or _LONGEST_TEXT, _LONGEST_TEXT)):
        raise Fail("text_too_long", f"it holds {most} characters, and the text has {len(text)}")
    return text


def as_state(field: FormField, value: object) -> str | None:
    """The name of the state that a checkbox or a radio group is to have, or None for off."""
    if field.type == "checkbox":
        [option, *_] = field.options
        word = _spelled(int(value) if isinstance(value, bool) else value).strip()
        ticked = _TRUTHS.get(word.casefold(), True if word in option else None)
        # A box that exports "No" is ticked by that word in other tools, and cleared by it here.
        if ticked is None or (not ticked and isinstance(value, str) and word and word in option):
            raise Fail("bad_value", "it is a checkbox: give true or false")
        return option.label if ticked else None
    chosen = _choose(field, value, editable=False)
    return chosen.label if chosen else None


def as_selection(field: FormField, value: object) -> list[Option]:
    values = value if isinstance(value, list | tuple) else [value]
    if len(values) > 1 and Flag.MULTI_SELECT not in field.flags:
        raise Fail("bad_value", f"it takes one option, and got {len(values)}")
    chosen = {_choose(field, each, editable=Flag.COMBO | Flag.EDIT in field.flags) for each in values}
    typed = sorted(option for option in chosen if option and option not in field.options)
    return [option for option in dict.fromkeys(field.options) if option in chosen] + typed


def _choose(field: FormField, value: object, *, editable: bool) -> Option | None:
    options = field.options
    if isinstance(value, bool):  # answers a question of yes or no, but must not pick a button that is numbered 1
        words = [option for option in options if option.value.isalpha()]
        return _only([option for option in words if _TRUTHS.get(option.value.casefold()) is value], field)
    word = _spelled(value)
    if not word.strip():
        return None
    if exported := next((option for option in options if option.value == word), None):
        return exported
    labelled = field.type == "choice"  # the states of buttons are often just numbered, which is too easy to hit
    matches = [option for option in options if labelled and option.label == word]
    if not matches and editable:
        return Option(typed := as_text(field, word), typed)
    if not matches:
        matches = [option for option in options if _loosely(word) in map(_loosely, option[: 1 + labelled])]
    if not matches and field.type == "radio" and word == "Off":
        return None
    return _only(matches, field)


def _only(matches: list[Option], field: FormField) -> Option:
    if len({option.value for option in matches}) == 1:
        return matches[0]
    listed = [
        repr(value) if label == value or field.type == "radio" else f"{value!r} ({label})"
        for value, label in dict.fromkeys(field.options)
        if value.strip()
    ]
    more = f" and {len(listed) - _OPTIONS_SHOWN} more" if len(listed) > _OPTIONS_SHOWN else ""
    fault = "matches several options" if matches else "is not an option"
    remedy = f"give one of {', '.join(listed[:_OPTIONS_SHOWN])}{more}" if listed else "the form lists none"
    raise Fail("bad_choice", f"the value {fault}: {remedy}")


def _loosely(word: str) -> str:
    return unicodedata.normalize("NFC", " ".join(word.split())).casefold()


def _spelled(value: object) -> str:
    match value:
        case None:
            return ""
        case str():
            return value
        case bool():
            raise Fail("bad_value", "it takes text, not true or false: give the words to print")
        case float():  # to 15 digits, as a spreadsheet shows it, so that 0.1 + 0.2 is 0.3
            return _spelled(int(value) if value.is_integer() and abs(value) < 2**53 else Decimal(f"{value:.15g}"))
        case int() | Decimal():
            exact = Decimal(value)
            if not exact.is_finite() or abs(exact.adjusted()) >= _MOST_DIGITS:
                raise Fail("bad_value", "the number is not finite, or has too many digits to print: give text")
            return f"{exact:f}"
        case date() | time():
            return value.isoformat()
    raise Fail("bad_value", f"it takes a single value, not a {type(value).__name__}")
