"""The command line of run.py."""

import argparse
import json
from dataclasses import replace

from harness.errors import Invalid, Skipped, require
from harness.home import HOME
from harness.mix import Mix
from harness.options import Options
from harness.peer import Peer, parse_spec
from harness.plans import PLANS
from harness.results import append_row, read_rows, table
from harness.stores import drop_copies
from harness.workloads import WORKLOADS

USUAL_PEERS = (
    "surefoot,floor,pgqueuer,awa,oban,pgboss,graphile,graphile:batched=0,procrastinate,chancy,dbos,dramatiq,celery"
)
USUAL_WORKLOADS = "everyday,drain,bulk,single,latency,pinned,footprint"


def make_parser():
    parser = argparse.ArgumentParser(
        description="Run job queues side by side (see bench/README.md).", epilog=f"workloads: {', '.join(WORKLOADS)}"
    )
    add = parser.add_argument
    add("--peers", help=f"name[:setting=json[:...]],... (default: the plan's, or {USUAL_PEERS})")
    add("--workloads", help=f"name,... or all (default: the plan's, or {USUAL_WORKLOADS})")
    add("--plan", choices=PLANS, help="a set of workloads, each with the peers that are best at it")
    add("--beside", metavar="CHECKOUT", help="also run each surefoot spec from this checkout")
    add("--seed", type=int, default=1, help="the everyday mix is drawn from this (default: %(default)s)")
    add("--vary", action="store_true", help="draw the number of kinds and the skew from the seed too")
    add("--kinds", type=int, help=f"kinds in the mix (default: {Mix.kinds})")
    add("--skew", type=float, help=f"0 makes all kinds and tenants equally common (default: {Mix.skew})")
    add("--repeat", type=int, default=1, help="interleaved rounds; the table shows medians")
    add("--n", type=int, help="jobs for a drain (default: the adapter's or the workload's)")
    add("--cap", type=float, default=55, help="seconds allowed for one drain (default: %(default)s)")
    add("--steady-seconds", type=float, default=60, help="length of the steady flow (default: %(default)s)")
    add("--scale", type=float, default=1, help="multiply every size; 0.01 tries the workloads out")
    add("--out", default=HOME / "results.jsonl", help="JSON lines are appended here (default: %(default)s)")
    add("--table", metavar="JSONL", help="only print the table for a results file")
    add("--drop-backlogs", action="store_true", help="only drop the backlogs that were kept for later runs")
    add("--no-lock", action="store_true", help="use this if you already hold $CPU_LOCK")
    return parser


def one_round(arguments):
    """The pairs of workload and peer spec to measure, in order."""
    plan = PLANS.get(arguments.plan, {})
    names = arguments.workloads or ",".join(plan) or USUAL_WORKLOADS
    workloads = list(WORKLOADS) if names == "all" else names.split(",")
    require(set(workloads) <= WORKLOADS.keys(), f"workloads are {','.join(WORKLOADS)}")
    return [
        (workload, each)
        for workload in workloads
        for spec in (arguments.peers or plan.get(workload, USUAL_PEERS)).split(",")
        for each in with_other_checkout(spec, arguments.beside)
    ]


def with_other_checkout(spec, checkout):
    return [spec, f"{spec}:checkout={checkout}"] if checkout and parse_spec(spec)[0] == "surefoot" else [spec]


def choose_mix(arguments):
    mix = Mix.varied(arguments.seed) if arguments.vary else Mix(arguments.seed)
    return replace(mix, **{name: value for name in ("kinds", "skew") if (value := vars(arguments)[name]) is not None})


def measure(workload, peer, options):
    try:
        return WORKLOADS[workload](peer, options)
    except Skipped as reason:
        return {"skipped": str(reason)}
    except Exception as error:  # one broken peer must not cost the whole run
        return {"error": f"{type(error).__name__}: {error}"}


def run(arguments):
    options = Options(
        arguments.n,
        arguments.cap,
        arguments.steady_seconds,
        arguments.scale,
        not arguments.no_lock,
        choose_mix(arguments),
    )
    pairs = one_round(arguments)
    peers = {spec: Peer(*parse_spec(spec)) for spec in {spec for _, spec in pairs}}
    rows = []
    for workload, spec in pairs * arguments.repeat:
        figures = measure(workload, peers[spec], options)
        print(workload, spec, json.dumps(figures), flush=True)
        rows.append(
            {"peer": spec, "workload": workload, **figures, "scale": options.scale, **peers[spec].description()}
        )
        append_row(arguments.out, rows[-1])
    return rows


def main():
    parser = make_parser()
    arguments = parser.parse_args()
    if arguments.drop_backlogs:
        return drop_copies()
    try:
        rows = read_rows(arguments.table) if arguments.table else run(arguments)
    except Invalid as error:
        parser.exit(2, f"{error}\n")
    print("\n" + table(rows))
    return any("error" in row for row in rows)
