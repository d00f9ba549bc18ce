"""A script that installs a package from a conda channel, wholly or not at all, and prints why if it could not."""

import asyncio
import shutil
import sys
from pathlib import Path

import rattler


async def download(channel: str, spec: str, prefix: Path) -> None:
    staging = Path(f"{prefix}.partial")
    shutil.rmtree(staging, ignore_errors=True)
    try:
        packages = await rattler.solve(
            [channel],
            [spec],
            gateway=rattler.Gateway(cache_dir=staging / "index", show_progress=True),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            packages,
            target_prefix=staging / "prefix",
            alternative_target_prefix=prefix,  # The final path is written into the binaries.
            cache_dir=staging / "packages",
            execute_link_scripts=False,
            show_progress=True,
        )
        (staging / "prefix").rename(prefix)
        if sys.stderr.isatty():
            print(file=sys.stderr)  # The progress bar does not end its line.
    finally:
        shutil.rmtree(staging, ignore_errors=True)


if __name__ == "__main__":
    try:
        asyncio.run(download(sys.argv[1], sys.argv[2], Path(sys.argv[3])))
    except KeyboardInterrupt:
        sys.exit(1)
    except Exception as error:  # rattler's errors have no common base.
        print(error)
        sys.exit(1)
