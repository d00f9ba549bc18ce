"""Every feature through each interface, at the usual size and far beyond. From the repository's root."""

import argparse
import time

from bench.wide import batches, distant, eager, history, interfaces, kinds, payloads, runs, schedules, stored, workers
from bench.wide import options as job_options

PARTS = {
    part.__name__.rpartition(".")[2]: part
    for part in (interfaces, job_options, batches, runs, eager, payloads, kinds, workers, schedules, stored, distant)
}

parser = argparse.ArgumentParser(prog="python -m bench.wide", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; all of them by default")
parser.add_argument("--seconds", type=float, default=1.0, help="about how long each measurement lasts")
parser.add_argument("--stored", type=int, nargs="+", default=[1_000_000, 10_000_000], help="the sizes of that part")
parser.add_argument("--load", type=float, metavar="SECONDS", help="only load the stored jobs, for about this long")
options = parser.parse_args()
if unknown := set(options.parts) - set(PARTS):
    parser.error(f"there is no part {unknown.pop()}: choose from {', '.join(PARTS)}")

if options.load:
    deadline = time.monotonic() + options.load
    whole = all(history.load(history.kept(jobs), jobs, deadline) for jobs in options.stored)
    print("All are loaded." if whole else "There is more to load: run this again.")
else:
    for name in options.parts or PARTS:
        began = time.monotonic()
        print(f"## {name}\n\n{PARTS[name].__doc__}\n", flush=True)
        PARTS[name].measure(options)
        print(f"This part took {time.monotonic() - began:.0f} s.\n", flush=True)
