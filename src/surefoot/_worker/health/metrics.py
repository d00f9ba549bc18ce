"""The metrics, in Prometheus's text format."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from surefoot._db.jobs import Backlog
from surefoot._db.monitor import Overview
from surefoot._worker.health.tally import BOUNDS, Histogram, QueueLabels, Tally

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_BUCKETS = [floatToGoString(bound) for bound in BOUNDS]  # type: ignore[no-untyped-call]
_OF_THE_WORKER = {
    "ready": "1 if /health/ready answers 200.",
    "database_up": "1 if the database is reachable and writable, and has the right schema.",
    "heartbeat_age_seconds": "Since this worker last renewed its lease.",
    "lease_seconds": "The heartbeat age at which others take over this worker's jobs.",
    "slots": "Jobs that this worker may run at a time.",
    "busy_slots": "Jobs that this worker is running.",
    "runners": "Runner processes that take jobs.",
}
# Each with its column of the backlog, and how queues that share a label add up.
_OF_EACH_QUEUE: dict[str, tuple[str, Callable[[list[float]], float], str]] = {
    "backlog_jobs": ("ready", sum, "Jobs that are due and wait for no lock."),
    "oldest_due_age_seconds": ("oldest_due", max, "How long the oldest job of the backlog has been due."),
    "scheduled_jobs": ("scheduled", sum, "Jobs that are not due yet."),
    "blocked_jobs": ("blocked", sum, "Jobs in line for a lock."),
    "waiting_jobs": ("waiting", sum, "Jobs suspended in sleep, wait_for or gather."),
    "running_jobs": ("running", sum, "Jobs leased to any worker."),
    "failed_jobs": ("failed", sum, "Jobs that have failed, until they are retried or deleted."),
    "uncertain_jobs": ("uncertain", sum, "Jobs that wait for a person's verdict."),
    "queue_paused": ("paused", min, "1 if the queue is paused."),
}


class Page(NamedTuple):
    """A copy of the figures, which any thread may write out."""

    metrics: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics

    def text(self) -> str:
        return generate_latest(self).decode()


def of_worker(values: Mapping[str, float]) -> Iterator[Metric]:
    for name, value in values.items():
        yield GaugeMetricFamily(f"surefoot_{name}", _OF_THE_WORKER[name], value)


def of_log(dropped: int) -> Metric:
    return CounterMetricFamily("surefoot_log_lines_dropped", "Log lines that nobody was reading.", dropped)


def of_runs(tally: Tally) -> Iterator[Metric]:
    runs = CounterMetricFamily("surefoot_runs", "Runs that this worker has ended.", labels=["kind", "queue", "outcome"])
    for labels, count in tally.runs.items():
        runs.add_metric(labels, count)
    yield runs
    yield _histograms("surefoot_wait_seconds", "From being due to being claimed.", "queue", tally.waits)
    yield _histograms("surefoot_run_seconds", "From a run's start to its end.", "kind", tally.durations)


def of_database(overview: Overview, age: float, labels: QueueLabels) -> Iterator[Metric]:
    yield GaugeMetricFamily("surefoot_sample_age_seconds", "Since the database's figures were read.", age)
    yield GaugeMetricFamily("surefoot_workers", "Workers whose lease holds.", overview.workers)
    labels.declare(overview.declared_queues)
    rows: defaultdict[str, list[Backlog]] = defaultdict(list, {name: [] for name in labels.named})
    for row in overview.queues:
        rows[labels.label(row.queue)].append(row)
    for name, (column, combine, meaning) in _OF_EACH_QUEUE.items():
        gauge = GaugeMetricFamily(f"surefoot_{name}", meaning, labels=["queue"])
        for label in sorted(rows):
            gauge.add_metric([label], combine([getattr(row, column) or 0 for row in rows[label]] or [0]))
        yield gauge


def _histograms(name: str, meaning: str, label: str, histograms: Mapping[str, Histogram]) -> Metric:
    family = HistogramMetricFamily(name, meaning, labels=[label])
    for value, histogram in histograms.items():
        family.add_metric([value], list(zip(_BUCKETS, accumulate(histogram.counts), strict=True)), histogram.sum)
    return family
