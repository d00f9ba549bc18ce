"""Every workload by name. Each takes a peer and the options, and returns its figures."""

from functools import partial

from harness.workloads import drains, durable, enqueues, idle, slow_jobs, steady

CROWDS = ("blocked", "throttled", "scheduled", "other_queue", "finished", "unknown")

WORKLOADS = {
    "drain": drains.plain,
    "bulk": partial(enqueues.enqueue, mode="bulk"),
    "single": partial(enqueues.enqueue, mode="single"),
    "latency": idle.latency,
    "pinned": drains.pinned,
    "footprint": idle.footprint,
    "import": idle.import_time,
    "single_16": partial(enqueues.enqueue, mode="single", producers=16),
    "steady": steady.flow,
    "transactional": drains.transactional,
    "at_most_once": drains.at_most_once,
    "drain_2m": drains.two_million,
    "large_payloads": drains.large_payloads,
    "sleepers": slow_jobs.sleepers,
    "hoarding": slow_jobs.hoarding,
    "locks": partial(drains.spread, locks=10_000),
    "tenants": partial(drains.spread, tenants=1_000),
    "chain": drains.chain,
    **{f"beside_{crowd}": partial(drains.beside, crowd=crowd) for crowd in CROWDS},
    "steps": durable.workflows,
    "steps_1k": partial(durable.one_job, task="steps", size=1_000),
    "steps_10k": partial(durable.one_job, task="steps", size=10_000),
    "children_10k": partial(durable.one_job, task="children", size=10_000),
    "children_100k": partial(durable.one_job, task="children", size=100_000),
    "progress": partial(durable.one_job, task="progress", size=1_000_000),
}
