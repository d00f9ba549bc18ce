"""Every promise of docs/guarantees.md has a guard, and every guard exists."""

import re

from tests.chaos.checker import RULES
from tests.chaos.promises import GUARDS
from tests.support.site import ROOT

PAGE = (ROOT / "docs/guarantees.md").read_text()


def promises(page):
    """Each section, with the heading, bullets and table rows that need a guard."""
    for heading, text in re.findall(r"^#+ (.+)\n((?:(?!#).*\n)*)", re.sub(r"(?s)```.*?```", "", page), re.MULTILINE):
        if heading == "What cannot be promised":
            continue
        bullets = re.findall(r"^- (?:\*\*([\s\S]+?)\*\*|(.+))", text, re.MULTILINE)
        rows = re.findall(r"^\| (?!---)(.+?) \|.*\n(?!\| ---)", text, re.MULTILINE)
        is_all_listed = heading in ("Guarantees", "Promises")
        yield heading, [*([] if is_all_listed else [heading]), *map("".join, bullets), *rows]


def unguarded(page):
    return [
        line
        for heading, lines in promises(page)
        for line in lines
        if not any(phrase in line for phrase in GUARDS.get(heading, {}))
    ]


def test_every_promise_has_a_guard():
    assert unguarded(PAGE) == [], "name what guards these in tests/chaos/promises.py"


def test_a_new_promise_is_noticed():
    page = PAGE.replace("\n- **", "\n- **It flies.** Far.\n- **", 1).replace(
        "\n| It returns", "\n| It sings |\n| It returns"
    )
    assert {"It sings", "It flies.", "Speed"} <= set(unguarded(page + "\n## Speed\n\nIt is fast.\n"))


def test_every_entry_is_still_promised():
    page = dict(promises(PAGE))
    gone = [
        (heading, phrase)
        for heading, guards in GUARDS.items()
        for phrase in guards
        if not any(phrase in line for line in page.get(heading, []))
    ]
    assert gone == [], "reword or remove these in tests/chaos/promises.py"


def test_every_guard_exists():
    sources = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    known = {*re.findall(r"^(?:async )?def test_(\w+)", sources, re.MULTILINE), *(f"[{rule}]" for rule in RULES)}
    named = [re.findall(r"\[.+?\]|\S+", names) for guards in GUARDS.values() for names in guards.values()]
    assert all(named)
    assert {name for names in named for name in names} - known == set(), "correct these in tests/chaos/promises.py"
