"""Which peers run which workloads for the published figures."""

from harness.workloads import CROWDS

PLANS = {
    "everyday": {
        "everyday": "surefoot,graphile,surefoot:logs=1",
        "everyday_tenants": "surefoot",
        "failing": "surefoot,graphile",
        "retrying": "surefoot,graphile",
        **dict.fromkeys(("transactional", "one_kind", "limited", "everyday_bulk", "drain"), "surefoot"),
        "end_to_end": "surefoot,graphile",
    },
    "bystanders": dict.fromkeys(
        ("held_0", "held_10k", "held_100k", "line_300", "line_3k", "expiry", "stats"), "surefoot"
    ),
    "fleets": dict.fromkeys(("footprint", "connections", "fleet_1", "fleet_100"), "surefoot"),
    "processes": {"compute": "surefoot,celery", "memory": "surefoot"},
    # The other comparisons, each against the peers that are best at it.
    "targets": {
        "drain": "surefoot,graphile,surefoot:python=3.11",
        "pinned": "surefoot,graphile",
        "steady": "surefoot,graphile",
        "bulk": "surefoot,graphile",
        "single": "surefoot,surefoot:sync_producer=1,pgqueuer",
        "single_16": "surefoot,pgqueuer",
        "latency": "surefoot,graphile:processes=1,oban:processes=1",
        "transactional": "surefoot,dbos:processes=2",
        "batches": "surefoot,pgboss",
        "at_most_once": "surefoot,graphile:processes=1",
        "locks": "surefoot,graphile:processes=1",
        "tenants": "surefoot,graphile:processes=1:localQueue=500,pgboss:processes=1",
    },
    "pipelines": {
        "steps": "surefoot,dbos",
        "streams": "surefoot:concurrency=1000,dbos:worker_concurrency=1000",
        **dict.fromkeys(("chunks_50k", "chunks_500k", "waiters_1k", "waiters_10k"), "surefoot"),
    },
    # surefoot against its own bounds.
    "bounds": {
        "drain": "surefoot,surefoot:health=1",
        "drain_2m": "surefoot,surefoot:health=1",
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
    "field": {"everyday": "pgboss,pgqueuer,awa,oban,chancy,procrastinate,dbos,dramatiq,celery"},
}
