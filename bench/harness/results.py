"""Result lines: one JSON object for each measurement."""

import json
import statistics
from pathlib import Path

from harness.errors import Invalid

# What the tables show of a workload: the first of these groups that its results have.
HEADLINES = [
    ("chunks_s", "busy_connections", "secs", "peak_pss_mb", "noise_cores"),
    ("cpu_secs", "worker_us_job", "db_us_job", "secs"),
    ("jobs_s", "worker_us_job", "db_us_job", "producer_us_job", "p50_ms", "p99_ms"),
    ("jobs_s", "worker_us_job", "db_us_job", "pgbench_jobs_s"),
    ("buffers", "buffers_job", "secs"),
    ("p50_ms", "p99_ms"),
    ("pss_mb", "rss_mb", "cpu_percent", "connections", "import_ms"),
    ("import_ms",),
    ("ms_job",),
    ("jobs_s", "worker_us_job", "db_us_job", "wal_b_job", "peak_pss_mb", "noise_cores"),
    ("jobs_s",),
    ("start_ms", "worst_ms", "connections_worker", "db_cpu_percent", "idle_statements_s", "statements_enqueue"),
    ("start_ms", "worst_ms", "cpu_percent"),
    ("busy_pss_mb", "idle_pss_mb", "start_ms"),
    ("busy_connections", "idle_connections"),
    ("worst_ms", "secs"),
    ("secs", "peak_pss_mb"),
    ("secs",),
]


def read_rows(path):
    try:
        return [json.loads(line) for line in Path(path).read_text().splitlines()]
    except (OSError, ValueError) as error:
        raise Invalid(f"cannot read results from {path}: {error}") from None


def append_row(path, row):
    with open(path, "a") as file:
        print(json.dumps(row), file=file)


def runs_of(rows, workload, spec):
    return [row for row in rows if (row["workload"], row["peer"]) == (workload, spec)]


def median(runs, key):
    values = [run[key] for run in runs if key in run]
    return statistics.median(values) if values else None


def markdown(header, lines):
    return "\n".join("| " + " | ".join(line) + " |" for line in [header, ["---"] * len(header), *lines])


def headline(rows, workload):
    present = {key for row in rows if row["workload"] == workload for key in row}
    return next((keys for keys in HEADLINES if present.issuperset(keys)), ("jobs_s",))


def cell(runs, key):
    value = median(runs, key)
    marks = "*" * any(run.get("capped") for run in runs) + " ERROR" * any("error" in run for run in runs)
    return ("-" if value is None else f"{value:,.10g}") + marks


def table(rows):
    """A table for each set of workloads that have the same figures."""
    lines = {}
    for workload, spec in dict.fromkeys((row["workload"], row["peer"]) for row in rows):
        keys, runs = headline(rows, workload), runs_of(rows, workload, spec)
        lines.setdefault(keys, []).append([workload, spec, *(cell(runs, key) for key in keys)])
    note = "Medians. * = cut short; the rate counts only jobs the database showed as completed."
    return "\n\n".join([*(markdown(["workload", "peer", *keys], lines[keys]) for keys in lines), note])
