"""The everyday drain as a bar chart."""

import matplotlib
from matplotlib.figure import Figure

from harness.errors import require
from harness.results import median, runs_of
from harness.verdicts import peer_name

TITLES = {
    "awa": "Awa",
    "celery": "Celery (Redis)",
    "chancy": "Chancy",
    "dbos": "DBOS",
    "dramatiq": "Dramatiq (Redis)",
    "graphile": "Graphile Worker (Node)",
    "oban": "Oban for Python",
    "pgboss": "pg-boss (Node)",
    "pgqueuer": "PgQueuer",
    "procrastinate": "Procrastinate",
}
OUR_COLOUR, THEIR_COLOUR = "#0f766e", "#a8b1bb"


def drain_rates(rows):
    """surefoot with its defaults and each peer with its best settings, slowest first."""
    rates = {}
    for spec in {row["peer"] for row in rows}:
        name, rate = peer_name(spec), median(runs_of(rows, "everyday", spec), "jobs_s")
        if rate and (name in TITLES or spec == "surefoot"):
            rates[name] = max(rate, rates.get(name, 0))
    return dict(sorted(rates.items(), key=lambda item: item[1]))


def draw_drain(rows, path):
    rates = drain_rates(rows)
    require(rates, "the results hold no everyday drain to draw")
    figure = Figure(figsize=(8, 0.8 + 0.34 * len(rates)), layout="constrained")
    plain = {peer_name(row["peer"]) for row in rows if row["workload"] == "everyday" and not row.get("mix", True)}
    axes = figure.subplots()
    bars = axes.barh(
        [TITLES.get(name, name) + " *" * (name in plain) for name in rates],
        list(rates.values()),
        color=[OUR_COLOUR if name == "surefoot" else THEIR_COLOUR for name in rates],
    )
    axes.bar_label(bars, fmt="{:,.0f}", padding=4)
    axes.set_title("Everyday drain: no-op jobs completed per second", loc="left")
    if plain:
        axes.set_xlabel("* With jobs of one kind, enqueued in bulk", loc="right", fontsize="small")
    axes.margins(x=0.1, y=0.02)
    axes.set_xticks([])
    axes.tick_params(left=False)
    axes.spines[:].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "drain"}):  # the same results, the same file
        figure.savefig(path, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
