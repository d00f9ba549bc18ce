"""Run jobs through faults, and check that the guarantees held. Exits with 1 on any violation."""

import argparse
import itertools
import logging
import pickle
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from tests.chaos import namespaces
from tests.chaos.broken import BREAKS
from tests.chaos.checker import check, check_without_stalls
from tests.chaos.faults import WEIGHTS
from tests.chaos.run import Plan, Run
from tests.chaos.summary import Summary


def main():
    parser = argparse.ArgumentParser(prog="scripts/chaos", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=1, help="picks the jobs and the faults (default: 1)")
    add("--seconds", type=_positive, default=20, help="for how long faults are injected (default: 20)")
    add("--jobs", type=int, default=0, help="run again with the next seed until this many jobs were enqueued singly")
    add("--faults", type=int, default=0, help="likewise, until there were this many faults")
    add("--rate", type=_positive, default=100, help="the most jobs a second that are enqueued singly (default: 100)")
    add("--lease", type=_positive, default=3, help="of the workers, in seconds (default: 3)")
    add("--fault", action="append", choices=WEIGHTS, help="inject only this kind; may be repeated")
    add("--fault-every", type=_positive, default=0.7, help="the mean seconds between faults (default: 0.7)")
    add("--namespaces", action="store_true", help="give each host a network namespace of its own (Linux only)")
    add("--broken", nargs="*", choices=BREAKS, help="run these broken builds, or all, and exit with 1 if one is missed")
    options = parser.parse_args()

    weights = dict.fromkeys(options.fault, 1) if options.fault else dict(WEIGHTS)
    if not namespaces.enter(network=options.namespaces):
        if options.namespaces or "full disk" in (options.fault or []):
            parser.error("that needs namespaces, and `unshare` is missing or may not make them here")
        if weights.pop("full disk", None):
            print("No disk is filled, since `unshare` is missing or may not make a namespace here.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers and servers are stopped
    logging.getLogger("psycopg").setLevel(logging.ERROR)  # it warns of each rollback on a broken connection
    sys.setswitchinterval(0.001)  # the proxies share this process with the producers

    plan = Plan(
        options.seed, options.seconds, options.rate, options.lease, weights, options.fault_every, options.namespaces
    )
    if options.broken is not None:
        return not all([_is_caught(name, plan) for name in options.broken or BREAKS])  # noqa: C419 (each must run)
    total = Summary()
    for seed in itertools.count(plan.seed):
        _run(plan._replace(seed=seed), total)
        if total.has(options.jobs, options.faults):
            break
    if seed > plan.seed:
        print(f"\nseeds {plan.seed} to {seed} together\n{total}")
    return bool(total.violations)


def _is_caught(name, plan):
    caught_by, faults, edits = BREAKS[name]
    print(f"broken build: {name}")
    _run(plan._replace(weights=dict.fromkeys(faults, 1), edits=edits), summary := Summary())
    caught = caught_by in summary.violations
    print(f"{name} was {'caught' if caught else 'MISSED'} by the rule {caught_by!r}\n", flush=True)
    return caught


def _run(plan, total):
    folder = Path(tempfile.mkdtemp(prefix="surefoot-chaos-"))
    evidence = Run(folder, plan).perform()
    violations, summary = check(evidence), Summary()
    excused = set(check_without_stalls(evidence)) - set(violations)
    for each in (summary, total):
        each.add(evidence, violations, excused)
    print(f"seed: {plan.seed}\n{summary}", flush=True)
    if violations and not plan.edits:
        (folder / "evidence.pickle").write_bytes(pickle.dumps(evidence))
        print(f"The evidence and the workers' logs are in {folder}", flush=True)
    else:
        shutil.rmtree(folder)


def _positive(text):
    if not 0 < (number := float(text)) < 1e6:
        raise argparse.ArgumentTypeError("must be above 0 and below 1000000")
    return number


if __name__ == "__main__":
    sys.exit(main())
