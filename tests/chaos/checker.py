"""The promises, each as a rule that yields the ways in which the evidence breaks it."""

import dataclasses
from typing import NamedTuple

from tests.chaos.rules import delays, endings, features, interruptions, overlaps

RULES = endings.RULES | interruptions.RULES | delays.RULES | overlaps.RULES | features.RULES


class Violation(NamedTuple):
    rule: str
    text: str


def check(evidence):
    return [Violation(name, text) for name, rule in RULES.items() for text in rule(evidence)]


def check_without_stalls(evidence):
    """To show how much of a clean result rests on them."""
    return check(dataclasses.replace(evidence, lines=[line for line in evidence.lines if line["what"] != "stall"]))
