"""Which peers run which workloads for the published figures. The adapters' defaults are their best for a drain."""

from harness.workloads import CROWDS

PLANS = {
    # The comparisons, each against the peers that are best at it.
    "targets": {
        "drain": "surefoot,graphile,surefoot:sync_tasks=1,surefoot:logs=1,surefoot:python=3.11",
        "pinned": "surefoot,pgboss",
        "steady": "surefoot,graphile",
        "bulk": "surefoot,graphile",
        "single": "surefoot,surefoot:sync_producer=1,pgqueuer",
        "single_16": "surefoot,pgqueuer",
        "latency": "surefoot,graphile,oban",
        "transactional": "surefoot,dbos",
        "at_most_once": "surefoot,graphile",
        "locks": "surefoot,graphile,pgboss",
        "tenants": "surefoot,graphile,pgboss",
        "steps": "surefoot,dbos",
    },
    # surefoot against its own bounds.
    "bounds": {
        "drain": "surefoot",
        "drain_2m": "surefoot",
        "large_payloads": "surefoot",
        "sleepers": "surefoot",
        "hoarding": "surefoot",
        "footprint": "surefoot",
        "import": "surefoot,procrastinate",
        "chain": "surefoot",
        **{f"beside_{crowd}": "surefoot" for crowd in CROWDS},
        **dict.fromkeys(("steps_1k", "steps_10k", "children_10k", "children_100k", "progress"), "surefoot"),
    },
    # The rest of the chart.
    "field": {"drain": "pgboss,pgqueuer,awa,oban,chancy,procrastinate,dbos,dramatiq,celery"},
}
