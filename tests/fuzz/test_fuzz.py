"""A short run of the fuzzer, so that it keeps up with the parsers. `scripts/fuzz` runs it for longer."""

import importlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fuzz.__main__ import PARSERS

FAULTY = """
import json
from tests.fuzz.fuzzer import Target, fuzz

def parse(name, data):
    if name == "refusing":
        raise ValueError("no")
    if name == "greedy":
        bytes(2**31)
    while name == "endless":
        pass
    return {"wrong": lambda: [][0]}.get(name, int)()

names = "sound", "refusing", "greedy", "endless", "wrong"
report = fuzz(Target(parse, (ValueError,), [(name, b"x") for name in names]), seed=1, inputs=12, cpu_cap=0.1)
faults = {(fault.split(" at ")[0], name) for fault, (name, _) in report.faults.items()}
print(json.dumps([report.inputs, sorted(faults)]))
"""


@pytest.mark.parametrize("name", PARSERS)
def test_each_input_ends_in_a_value_or_a_refusal(name):
    target = importlib.import_module(f"tests.fuzz.{name}").TARGET
    assert {target.accepts(*target.input(1, number)) for number in range(80)} == {True, False}


def test_the_fuzzer_reports_errors_and_broken_caps_and_goes_on():
    output = subprocess.check_output([sys.executable, "-c", FAULTY], cwd=Path(__file__).parents[2])
    faults = [["IndexError", "wrong"], ["MemoryError", "greedy"], ["over the time cap", "endless"]]
    assert json.loads(output) == [12, faults]
