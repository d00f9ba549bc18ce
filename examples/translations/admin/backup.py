"""`python -m examples.translations.admin.backup FOLDER`"""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from surefoot import ConfigurationError

from ..core.settings import PROBE_TENANT, setting
from . import owner


def lasting_stores() -> dict[str, Path]:
    stores = {name: setting(f"TRANSLATIONS_{name.upper()}") for name in ("images", "releases")}
    if any("://" in store for store in stores.values()):
        raise ConfigurationError(
            "this copies only stores that are plain directories: replicate a bucket by its own means"
        )
    return {name: Path(store) for name, store in stores.items()}


def backup(
    folder: Path, timeout: float = 60, behind_barrier: Annotated[bool, typer.Option(hidden=True)] = False
) -> None:
    """Copy the database, the images and the releases into a new folder, which appears only if it is complete.

    Only jobs change those stores, and the barrier lets none run. The API carries on meanwhile.
    """
    stores = lasting_stores()
    if behind_barrier:
        owner.postgres_program("pg_dump", "--format=custom", f"--file={folder / 'database'}")
        for name, store in stores.items():
            shutil.copytree(store, folder / name, ignore=shutil.ignore_patterns(".surefoot", PROBE_TENANT))
        return
    if folder.exists():
        raise FileExistsError(f"{folder} exists: name a new folder")
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
        (partial := Path(scratch, "backup").resolve()).mkdir(0o700)
        again = [sys.executable, "-m", __spec__.name, str(partial), "--behind-barrier"]
        owner.surefoot("barrier", f"--timeout={timeout}", "--", *again)
        partial.rename(folder)


if __name__ == "__main__":
    owner.run(backup)
