"""Backlogs of jobs that do next to nothing."""

from harness import pgbench
from harness.backlog import empty_backlog
from harness.errors import Skipped, require
from harness.shape import Shape
from harness.trial import PLAIN, fresh_trial


def drain(peer, options, n, shape=PLAIN, one_by_one=False, **how):
    with fresh_trial(peer, shape) as trial:
        trial.add_backlog(n, one_by_one)
        return empty_backlog(trial, n, options, **how)


def plain(peer, options):
    return drain(peer, options, options.jobs(peer.meta["n"]))


def pinned(peer, options):
    if peer.meta["backend"] != "postgresql":
        raise Skipped("not PostgreSQL")
    usual = peer.meta["n"]
    enough_dead_rows = max(usual, 100_000) if usual >= 30_000 else usual
    return drain(peer, options, options.jobs(enough_dead_rows), pinned=True)


def two_million(peer, options):
    if peer.meta["n"] < 100_000:
        raise Skipped("too slow for this size")
    return drain(peer, options, options.scaled(2_000_000), cap=10 * options.cap)


def large_payloads(peer, options):
    return drain(peer.but(payload=250_000), options, options.scaled(2_000), memory_every=0.05)


def transactional(peer, options):
    n = options.jobs(min(peer.meta["n"] // 5, 10_000))
    with fresh_trial(peer, Shape("transactional")) as trial:
        trial.add_backlog(n, one_by_one=True)
        figures = empty_backlog(trial, n, options)
        with options.quiet_machine():
            figures["pgbench_jobs_s"] = pgbench.transactions_per_second(trial.store, options.scaled(2))
        require_one_row_each(trial, n, figures)
    return figures


def batches(peer, options):
    n = max(options.jobs(100_000) // 100, 1) * 100  # so that no batch has to wait
    with fresh_trial(peer, Shape("batch")) as trial:
        trial.add_backlog(n)
        figures = empty_backlog(trial, n, options)
        require_one_row_each(trial, n, figures)
    return figures


def require_one_row_each(trial, n, figures):
    once_each = trial.store.ask(f"select count(*) = {n} and count(distinct i) = {n} from effect")
    require(once_each or figures["capped"], "the jobs did not write exactly one row each")


def at_most_once(peer, options):
    return drain(peer, options, options.jobs(10_000), Shape("at_most_once"))


def spread(peer, options, **over):
    """Some peers would need minutes, so this is cut short and rated by what was done until then."""
    return drain(peer, options, options.jobs(200_000), Shape(**over), cap=options.cap / 10)


def chain(peer, options):
    figures = drain(peer, options, options.scaled(300), Shape(locks=1), cap=options.cap / 10)
    return {"ms_job": round(figures["secs"] / figures["done"] * 1000, 2), **figures}


def beside(peer, options, crowd):
    n = options.jobs(peer.meta["n"])
    with fresh_trial(peer, Shape(crowd=crowd)) as trial:
        trial.add_crowd(options.scaled(1_000_000))
        trial.add_backlog(n)
        return empty_backlog(trial, n, options)
