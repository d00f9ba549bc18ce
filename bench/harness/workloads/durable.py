"""Jobs that make durable calls."""

from harness.backlog import empty_backlog
from harness.errors import require
from harness.shape import Shape
from harness.trial import fresh_trial


def workflows(peer, options):
    n = options.jobs(1_000)
    with fresh_trial(peer, Shape("steps", size=10)) as trial:
        trial.add_backlog(n)
        return empty_backlog(trial, n, options)


def one_job(peer, options, task, size):
    size = options.scaled(size)
    with fresh_trial(peer, Shape(task, size=size)) as trial:
        trial.add_backlog(1)
        figures = empty_backlog(trial, 1 + size if task == "children" else 1, options, memory_every=0.1)
    require(not figures["capped"], f"the job did not end in {options.cap} s")
    return {"size": size} | {key: figures[key] for key in ("secs", "peak_pss_mb", "grown_mb", "noise_cores")}
