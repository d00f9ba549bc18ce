"""The cores and memory that a worker may use: the host's, unless its container or service is given less."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_FULL = 0.85  # of a limit on memory; the rest is left for jobs to grow into
# For cgroup v2 and v1: the limit, what is used, and the part of that which the kernel would just drop.
_MEMORY_FILES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def cores(process: Path = Path("/proc/self")) -> int:
    limits: list[float] = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _cgroups(process, "cpu"):
        for files in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:
            with suppress(OSError, ValueError):  # the other version, or "max"
                quota, period = (int(word) for name in files for word in (group / name).read_text().split())
                if quota > 0:
                    limits.append(quota / period)
    return math.ceil(min(limits))


def spare_memory(process: Path = Path("/proc/self")) -> float:
    """In bytes."""
    host = psutil.virtual_memory()
    spare = [host.available - (1 - _FULL) * host.total]
    for group in _cgroups(process, "memory"):
        for limit, usage, cache in _MEMORY_FILES:
            with suppress(OSError, ValueError):
                allowed, used = int((group / limit).read_text()), int((group / usage).read_text())
                counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
                spare.append(_FULL * allowed - used + int(counts.get(cache, 0)))
    return min(spare)


def _cgroups(process: Path, controller: str) -> Iterator[Path]:
    """The folders of the process's cgroups and of their ancestors, whose limits bind it too."""
    try:
        memberships = [line.split(":", 2) for line in _lines(process / "cgroup")]
        mounts = [line.split() for line in _lines(process / "mountinfo")]
    except OSError:
        return
    for _, controllers, path in memberships:
        for _, _, _, root, top, *_, kind, _, options in mounts:
            is_v1 = kind == "cgroup" and controller in controllers.split(",") and controller in options.split(",")
            if is_v1 or (kind == "cgroup2" and not controllers):
                own, root = Path(path), _unescape(root)
                below = own.relative_to(root) if own.is_relative_to(root) else Path()
                yield from (_unescape(top) / folder for folder in (below, *below.parents))


def _lines(file: Path) -> list[str]:
    return os.fsdecode(file.read_bytes()).splitlines()


def _unescape(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path)
