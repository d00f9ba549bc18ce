"""Write and read 10,000 and 100,000 entries in each translation format, under the sandbox's default limits.

Run from the project's root: python -m bench.translation_formats [FORMAT...]
"""

import resource
import sys
import time

import surefoot
from examples.translations import formats

SIZES = (10_000, 100_000)


def entries(count: int) -> list[formats.Entry]:
    """All in one locale, which is the most rows and units that so many entries can take."""
    return [
        formats.Entry(f"screen{n // 50}.label{n}", "pl", f'Nie udało się zapisać pliku "{n}". Spróbuj później.')
        for n in range(count)
    ]


def peak_mib() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10)


@surefoot.sandboxed
def write(count: int, format: str) -> tuple[bytes, int]:
    return formats.write(entries(count), format), peak_mib()


@surefoot.sandboxed
def read(data: bytes, format: str) -> tuple[int, int]:
    return len(formats.read(data, f"export.{format}")), peak_mib()


def main() -> None:
    write(1, "json")  # starts the monitor
    for format in sys.argv[1:] or formats.FORMATS:
        writes, reads = [], []
        for count in SIZES:
            start = time.perf_counter()
            data, write_peak = write(count, format)
            middle = time.perf_counter()
            found, read_peak = read(data, format)
            reads.append(time.perf_counter() - middle)
            writes.append(middle - start)
            assert found == count
        for name, (small, large), peak in (("write", writes, write_peak), ("read", reads, read_peak)):
            print(f"{format:5} {name:5} {small:5.2f} s, {large:5.2f} s ({large / small:4.1f}x), peak {peak} MiB")


if __name__ == "__main__":
    main()
