"""The speed and size that surefoot holds itself to."""

from dataclasses import dataclass

from harness.workloads import CROWDS


@dataclass(frozen=True)
class Figure:
    """The median of `key` over the runs of one workload by one peer spec."""

    workload: str
    key: str = "jobs_s"
    spec: str = "surefoot"
    earlier: bool = False  # from the results of an earlier version
    title: str = ""  # whose it is, if not ours


@dataclass(frozen=True)
class BestPeer:
    """The best such median among the PostgreSQL peers that were run, or among those named."""

    workload: str
    key: str = "jobs_s"
    among: tuple[str, ...] = ()


@dataclass(frozen=True)
class Target:
    """A bound on our figure, or on its ratio to another."""

    label: str
    ours: Figure
    against: Figure | BestPeer | None = None
    at_least: float | None = None
    at_most: float | None = None


def versus_peers(label, workload, key="jobs_s", spec="surefoot", among=(), **bound):
    return Target(label, Figure(workload, key, spec), BestPeer(workload, key, among), **bound)


def tenfold(label, small, large):
    """Ten times the size may cost ten times as much, and a quarter more for noise."""
    return [
        Target(f"{label}: {cost}", Figure(large, key), Figure(small, key), at_most=12.5)
        for cost, key in (("time", "secs"), ("memory growth", "grown_mb"))
    ]


DRAIN = Figure("drain")
DRAIN_MEMORY = Figure("drain", "peak_pss_mb")

EVERYDAY_PEER = BestPeer("everyday")

EVERYDAY = [
    versus_peers("Everyday drain", "everyday", at_least=2),
    versus_peers("Everyday drain with default logs", "everyday", spec="surefoot:logs=1", at_least=1),
    Target("Everyday drain over 2,000 tenants", Figure("everyday_tenants"), EVERYDAY_PEER, at_least=1),
    versus_peers("Jobs that raise and fail", "failing", at_least=1.5),
    versus_peers("Jobs that raise and wait for a retry", "retrying", at_least=1.5),
    Target(
        "Transactional jobs",
        Figure("transactional"),
        Figure("transactional", "pgbench_jobs_s", title="pgbench"),
        at_least=0.5,
    ),
    Target("Under a concurrency limit that is never reached", Figure("limited"), Figure("one_kind"), at_least=0.5),
    Target("Bulk-enqueued drain, the everyday mix", Figure("everyday_bulk"), Figure("everyday"), at_least=1),
    Target("Bulk-enqueued drain, one kind", DRAIN, Figure("everyday"), at_least=1),
    versus_peers("End to end", "end_to_end", at_least=1),
]
BYSTANDERS = [
    *(
        target
        for label, held in (("10,000 held tenants", "held_10k"), ("100,000 held tenants", "held_100k"))
        for target in (
            Target(f"{label}: start", Figure(held, "start_ms"), Figure("held_0", "start_ms"), at_most=1.5),
            Target(f"{label}: idle worker and database", Figure(held, "cpu_percent"), at_most=2),
        )
    ),
    Target(
        "3,000 jobs of one lock beside an open write: buffers per job",
        Figure("line_3k", "buffers_job"),
        Figure("line_300", "buffers_job"),
        at_most=1.25,
    ),
    Target("A job with a lock while 200,000 expire", Figure("expiry", "worst_ms"), at_most=1000),
    Target("`surefoot stats` at 10,000,000 jobs", Figure("stats", "secs"), at_most=0.5),
]
FLEETS = [
    Target("Busy worker: connections", Figure("connections", "busy_connections"), at_most=3),
    Target("Worker that was busy: connections", Figure("connections", "idle_connections"), at_most=2),
    Target("100 idle workers: connections of each", Figure("fleet_100", "connections_worker"), at_most=2),
    *(
        Target(f"100 idle workers: {label}", Figure("fleet_100", key), Figure("fleet_1", key), at_most=bound)
        for label, key, bound in (
            ("start", "start_ms", 2),
            ("statements per enqueue", "statements_enqueue", 3),
            (
                "statements of each",
                "idle_statements_worker_s",
                0.5,
            ),  # each renews its own lease, but maintenance is shared
        )
    ),
]
PROCESSES = [
    versus_peers("Jobs that compute", "compute", among=("celery",), at_least=0.9),
    Target("Six isolated jobs of an app of 200 MB", Figure("memory", "busy_pss_mb"), at_most=450),
    Target("An isolated job of that app: start", Figure("memory", "start_ms"), at_most=50),
]
SPEED = [
    versus_peers("Drain under a held snapshot", "pinned", at_least=2),
    Target("Drain under a held snapshot", Figure("pinned"), DRAIN, at_least=0.9),
    versus_peers("Steady flow", "steady", at_least=2),
    versus_peers("Bulk enqueue", "bulk", at_least=2),
    versus_peers("Single enqueue, async", "single", at_least=1.3),
    versus_peers("Single enqueue, sync", "single", spec="surefoot:sync_producer=1", at_least=1.3),
    versus_peers("Single enqueues from 16 connections", "single_16", at_least=1.5),
    versus_peers("Enqueue to start, p50", "latency", "p50_ms", at_most=0.7),
    versus_peers("Enqueue to start, p99", "latency", "p99_ms", at_most=1),
    versus_peers("Transactional jobs, against DBOS", "transactional", among=("dbos",), at_least=3),
    Target("Transactional batches of 100", Figure("batches"), Figure("transactional"), at_least=10),
    versus_peers("Transactional batches of 100", "batches", among=("pgboss",), at_least=2),
    # Isolated runners start on demand, so only the second half is free of imports.
    versus_peers("At-most-once jobs, second half", "at_most_once", "second_half_jobs_s", at_least=1),
    Target("Drain on Python 3.11", Figure("drain", spec="surefoot:python=3.11"), DRAIN, at_least=0.75),
    Target(
        "Everyday drain, against an earlier version",
        Figure("everyday"),
        Figure("everyday", earlier=True),
        at_least=0.95,
    ),
    *(
        Target(f"{label} with --health", Figure(workload, spec="surefoot:health=1"), Figure(workload), at_least=0.95)
        for label, workload in (("Drain", "drain"), ("Drain of 2,000,000", "drain_2m"))
    ),
]
SIZE = [
    Target("Drain of 2,000,000", Figure("drain_2m"), DRAIN, at_least=0.9),
    Target("Drain of 2,000,000: memory", Figure("drain_2m", "peak_pss_mb"), DRAIN_MEMORY, at_most=1.1),
    Target("Payloads of 250 kB: memory", Figure("large_payloads", "peak_pss_mb"), DRAIN_MEMORY, at_most=2),
    Target("5,000 jobs of 1 s at once", Figure("sleepers", "secs"), at_most=1.5),
    Target("32 jobs of 5 s on two workers, after a burst", Figure("hoarding", "secs"), at_most=6),
    Target("Idle worker: memory", Figure("footprint", "pss_mb"), at_most=90),
    Target("Idle worker: share of a core", Figure("footprint", "cpu_percent"), at_most=1),
    Target("Idle worker: connections", Figure("footprint", "connections"), at_most=2),
    versus_peers("Import", "import", "import_ms", among=("procrastinate",), at_most=1),
]
FLOW_CONTROL = [
    Target("10,000 locks", Figure("locks"), DRAIN, at_least=1 / 3),
    versus_peers("10,000 locks", "locks", at_least=2),
    Target("1,000 tenants", Figure("tenants"), DRAIN, at_least=1 / 3),
    versus_peers("1,000 tenants", "tenants", at_least=2),
    Target("One lock's jobs, each after the last", Figure("chain", "ms_job"), at_most=20),  # far below any poll
    *(
        Target(f"Beside 1,000,000 jobs: {crowd.replace('_', ' ')}", Figure(f"beside_{crowd}"), DRAIN, at_least=0.8)
        for crowd in CROWDS
    ),
]
STEPS = [
    versus_peers("1,000 jobs of 10 steps", "steps", among=("dbos",), at_least=5),
    versus_peers("1,000 jobs that stream", "streams", "chunks_s", "surefoot:concurrency=1000", ("dbos",), at_least=3),
    Target("500,000 chunks: time", Figure("chunks_500k", "secs"), Figure("chunks_50k", "secs"), at_most=12.5),
    Target("10,000 waiters: CPU", Figure("waiters_10k", "cpu_secs"), Figure("waiters_1k", "cpu_secs"), at_most=12.5),
    *tenfold("10,000 steps", "steps_1k", "steps_10k"),
    *tenfold("100,000 children", "children_10k", "children_100k"),
    Target("1,000,000 progress calls", Figure("progress", "secs"), at_most=2),
]
TARGETS = [*EVERYDAY, *BYSTANDERS, *FLEETS, *PROCESSES, *SPEED, *SIZE, *FLOW_CONTROL, *STEPS]
