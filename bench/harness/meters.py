"""CPU and memory of process trees, and percentiles."""

import contextlib
import math

import psutil

MEGABYTE = 1_000_000


def tree(pid):
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


def tree_sum(pid, measure):
    total = 0
    for process in tree(pid):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += measure(process)
    return total


def cpu_seconds(process):
    """Of the process and the children that it has reaped."""
    return sum(process.cpu_times()[:4])


def pss_mb(process):
    return process.memory_full_info().pss / MEGABYTE


def rss_mb(process):
    return process.memory_info().rss / MEGABYTE


def machine_cpu_seconds():
    times = psutil.cpu_times()
    return times.user + times.nice + times.system + times.steal


def percentile(ordered, percent):
    return ordered[math.ceil(percent / 100 * len(ordered)) - 1]
