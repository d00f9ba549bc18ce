"""Targets held against results, as a Markdown table."""

from harness.results import markdown, median, runs_of
from harness.targets import TARGETS, BestPeer

HEADER = ["Workload", "surefoot", "Runs", "Against", "Its figure", "Ratio", "Target", "Met"]
UNITS = {"jobs_s": "/s", "secs": " s", "_ms": " ms", "ms_job": " ms", "_mb": " MB", "_percent": "%"}
NOT_PEERS = ("surefoot", "floor")


def peer_name(spec):
    return spec.partition(":")[0]


def show(value, key):
    if value is None:
        return "-"
    unit = next((unit for ending, unit in UNITS.items() if key.endswith(ending)), "")
    return (f"{value:,.0f}" if value >= 100 else f"{value:.3g}") + unit


def best_peer(rows, wanted, best):
    specs = {row["peer"] for row in rows if wanted.among or row.get("backend") == "postgresql"}
    candidates = [
        (value, spec)
        for spec in specs
        if peer_name(spec) not in NOT_PEERS
        and (not wanted.among or peer_name(spec) in wanted.among)
        and (value := median(runs_of(rows, wanted.workload, spec), wanted.key)) is not None
    ]
    return best(candidates, default=(None, "best peer"))


def yardstick(target, rows, earlier_rows):
    """The figure that ours is divided by, and whose it is."""
    against = target.against
    if isinstance(against, BestPeer):
        return best_peer(rows, against, max if target.at_least else min)
    runs = runs_of(earlier_rows if against.earlier else rows, against.workload, against.spec)
    return median(runs, against.key), against.title or f"our {'earlier ' * against.earlier}{against.workload}"


def verdict(target, value, runs):
    if any("error" in run for run in runs):
        return "**error**"
    if value is None:
        return "not measured"
    met = value >= target.at_least if target.at_least else value <= target.at_most
    return "yes" if met else "**no**"


def line(target, rows, earlier_rows):
    key = target.ours.key
    runs = runs_of(rows, target.ours.workload, target.ours.spec)
    ours = median(runs, key)
    sign, bound = ("≥", target.at_least) if target.at_least else ("≤", target.at_most)
    if target.against:
        theirs, whose = yardstick(target, rows, earlier_rows)
        judged = ours / theirs if ours is not None and theirs else None
        comparison = [whose, show(theirs, key), "-" if judged is None else f"{judged:.2f}x", f"{sign} {bound:.3g}x"]
    else:
        judged = ours
        comparison = ["", "", "", f"{sign} {show(bound, key)}"]
    return [target.label, show(ours, key), str(len(runs)), *comparison, verdict(target, judged, runs)]


def notes(rows):
    yield "Medians. The best peer is the best on PostgreSQL among those that were run."
    if seconds := median(runs_of(rows, "steady", "surefoot"), "secs"):
        yield f"The steady flow ran for {seconds:.0f} s."
    if len({str(row["mix"]) for row in rows if row.get("mix")}) > 1:
        yield "**The runs had different mixes.**"
    if any(row.get("scale", 1) != 1 for row in rows):
        yield "**Some runs were made with `--scale`, so their sizes are not those named here.**"


def targets_table(rows, earlier_rows, only_measured):
    targets = [each for each in TARGETS if not only_measured or runs_of(rows, each.ours.workload, each.ours.spec)]
    lines = [line(target, rows, earlier_rows) for target in targets]
    return f"{markdown(HEADER, lines)}\n\n{' '.join(notes(rows))}"


def peers_table(rows):
    latest = {peer_name(row["peer"]): row for row in rows}
    lines = [[name, row["version"], row["history"], row.get("guarantee", "")] for name, row in latest.items()]
    return markdown(["Queue", "Version", "Keeps of a finished job", "Guarantees"], lines)
