"""One worker, with no-ops that are spread over kinds or over queues, each in turn."""

from bench.wide import tables
from bench.wide.site import fresh
from bench.wide.tasks import noop_kinds
from bench.wide.timing import DATA, drain, latency

CASES = [(1, 1), (50, 1), (500, 1), (1, 50), (1, 500)]


def measure(options):
    rows = []
    for kinds, queues in CASES:
        with fresh(kinds=kinds) as site, site.workers():
            tasks = [
                site.app.tasks[kind].using(queue=f"queue-{number}")
                for kind in noop_kinds(kinds)
                for number in range(queues)
            ]
            delays = latency(site, tasks, options.seconds)
            jobs = [task.job(DATA) for task in tasks]
            rows.append([kinds, queues, drain(site, jobs, options.seconds, first=500).rate, *delays])
    tables.show(["Kinds", "Queues", "Drain, jobs/s", "Latency, median ms", "Worst ms"], rows)
