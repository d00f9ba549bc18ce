"""Give the parsers mutated input. Each input must end in a value or a clear refusal."""

import argparse
import importlib
import sys
from pathlib import Path

from tests.fuzz.fuzzer import fuzz

PARSERS = "formulas", "json_texts", "translations", "quantities"
FOUND = Path(".cache/fuzz")


def main():
    parser = argparse.ArgumentParser(prog="scripts/fuzz", description=__doc__)
    parser.add_argument("--only", action="append", choices=PARSERS, help="may be repeated")
    parser.add_argument("--seconds", type=float, default=60, help="of CPU, for each parser")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    failed = False
    for name in arguments.only or PARSERS:
        target = importlib.import_module(f"tests.fuzz.{name}").TARGET
        report = fuzz(target, seed=arguments.seed, seconds=arguments.seconds)
        print(
            f"{name}: {report.inputs:,} inputs in {report.cpu:.0f} s of CPU, "
            f"{report.accepted:,} accepted, {len(report.faults)} faults"
        )
        for number, (fault, (seed_name, data)) in enumerate(report.faults.items()):
            FOUND.mkdir(parents=True, exist_ok=True)
            path = FOUND / f"{name}-{arguments.seed}-{number}-{seed_name}"
            path.write_bytes(data)
            print(f"  {fault}: {path}")
        sys.stdout.flush()
        failed |= bool(report.faults)
    sys.exit(failed)


if __name__ == "__main__":
    main()
