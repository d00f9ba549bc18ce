"""The promises, each as a rule that yields the ways in which the evidence breaks it."""

from typing import NamedTuple

from tests.chaos.rules import delays, endings, features, interruptions, overlaps

RULES = endings.RULES | interruptions.RULES | delays.RULES | overlaps.RULES | features.RULES


class Violation(NamedTuple):
    rule: str
    text: str


def check(evidence):
    return [Violation(name, text) for name, rule in RULES.items() for text in rule(evidence)]
