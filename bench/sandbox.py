"""What a sandboxed call adds, against a new interpreter with the same imports: python bench/sandbox.py"""

import asyncio
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import openpyxl  # noqa: F401
import PIL.Image  # noqa: F401
import pypdf  # noqa: F401
from surefoot.sandbox import sandboxed

IMPORTS = "import openpyxl, PIL.Image, pypdf"


@sandboxed
def nothing() -> None:
    pass


@sandboxed
def size_of(path: Path) -> int:
    return len(path.read_bytes())


@sandboxed
def zeros(count: int) -> bytes:
    return bytes(count)


@sandboxed
def entries(count: int) -> list[dict[str, str]]:
    return [{"key": f"key.{n}", "source": "Some text to translate", "target": "Jakiś tekst"} for n in range(count)]


def measure(label, action, times):
    samples = []
    for _ in range(times):
        started = time.perf_counter()
        action()
        samples.append((time.perf_counter() - started) * 1000)
    median = statistics.median(samples)
    print(f"{label:<42} {times:>5} {median:>9.1f} {sorted(samples)[int(0.95 * times)]:>9.1f}")
    return median


def main():
    print(f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, {os.cpu_count()} cores")
    print(f"{'':<42} {'runs':>5} {'median ms':>9} {'p95 ms':>9}")
    measure("first call, which starts the server", nothing, 1)
    call = measure("call", nothing, 300)
    with asyncio.Runner() as runner:
        measure("awaited call", lambda: runner.run(nothing.acall()), 300)
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(os.urandom(2**20))
        measure("call that reads a 1 MiB Path", lambda: size_of(Path(file.name)), 100)
    measure("call that returns 50 MiB of bytes", lambda: zeros(50 * 2**20), 5)
    measure("call that returns 100,000 dicts", lambda: entries(100_000), 5)
    command = [sys.executable, "-c", IMPORTS]
    interpreter = measure("new interpreter with the imports", lambda: subprocess.run(command, check=True), 15)
    print(f"A call costs {interpreter / call:.0f}x less than a new interpreter.")


if __name__ == "__main__":
    main()
