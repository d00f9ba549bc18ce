"""What workers ask of the database by being there."""

import time

from harness.errors import require
from harness.shape import Shape
from harness.trial import fresh_trial
from harness.workloads.bystanders import idle_cpu, start_times
from harness.workloads.idle import SETTLE_SECONDS

REST_SECONDS = 15


def connections(peer, options):
    """The most that a worker holds while it drains a backlog, and what it keeps afterwards."""
    n = options.jobs(50_000)
    with fresh_trial(peer, options.mix.shape(n)) as trial:
        trial.add_backlog(n)
        with trial.workers() as workers:
            workers.go()
            deadline, busy = time.monotonic() + options.cap, 0
            while workers.calls() < n and time.monotonic() < deadline:
                time.sleep(0.01)
                busy = max(busy, trial.store.connections())
            require(workers.calls() >= n, "the backlog was not drained")
            time.sleep(max(SETTLE_SECONDS, REST_SECONDS * options.scale))
            return {"busy_connections": busy, "idle_connections": trial.store.connections()}


def fleet(peer, options, size):
    """Idle workers, all in one process. The statements of an enqueue are those beyond what idling makes."""
    size = options.scaled(size)
    with fresh_trial(peer.but(processes=1), Shape(fleet=size)) as trial:
        store = trial.store
        store.count_statements()
        with trial.workers() as workers, options.quiet_machine():
            workers.go()
            workers.children[0].expect("started", timeout=300)
            time.sleep(2 * SETTLE_SECONDS)

            def with_statements(measure, *arguments):
                start, before = time.monotonic(), store.statements()
                figures = measure(trial, workers, *arguments)
                return figures, store.statements() - before, time.monotonic() - start

            idle, idle_statements, idle_seconds = with_statements(idle_cpu)
            held = store.connections()
            starts, statements, seconds = with_statements(start_times, options)
    idle_rate = idle_statements / idle_seconds
    return {
        "workers": size,
        "connections_worker": round(held / size, 2),
        "db_cpu_percent": idle["db_cpu_percent"],
        "idle_statements_s": round(idle_rate, 1),
        "idle_statements_worker_s": round(idle_rate / size, 2),
        "statements_enqueue": round((statements - idle_rate * seconds) / starts["probes"], 1),
        **starts,
    }
