"""Result lines: one JSON object for each measurement."""

import json
import statistics
from pathlib import Path

from harness.errors import Invalid

# What the table shows of a workload: the first of these groups that its results have.
HEADLINES = [
    ("p50_ms", "p99_ms"),
    ("pss_mb", "rss_mb", "cpu_percent", "connections", "import_ms"),
    ("import_ms",),
    ("ms_job",),
    ("jobs_s",),
    ("secs", "peak_pss_mb"),
    ("secs",),
]
DRAIN_HEADLINE = ("jobs_s", "worker_us_job", "db_us_job", "wal_b_job", "peak_pss_mb")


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
    if workload == "drain":
        return DRAIN_HEADLINE
    present = {key for row in rows if row["workload"] == workload for key in row}
    return next((keys for keys in HEADLINES if present.issuperset(keys)), ("jobs_s",))


def cell(runs, key):
    value = median(runs, key)
    marks = "*" * any(run.get("capped") for run in runs) + " ERROR" * any("error" in run for run in runs)
    return ("-" if value is None else f"{value:g}") + marks


def table(rows):
    workloads = dict.fromkeys(row["workload"] for row in rows)
    columns = [(workload, key) for workload in workloads for key in headline(rows, workload)]
    lines = [
        [spec, version, *(cell(runs_of(rows, workload, spec), key) for workload, key in columns)]
        for spec, version in dict.fromkeys((row["peer"], row["version"]) for row in rows)
    ]
    note = "Medians. * = cut short; the rate counts only jobs the database showed as completed."
    return f"{markdown(['peer', 'version', *map(' '.join, columns)], lines)}\n\n{note}"
