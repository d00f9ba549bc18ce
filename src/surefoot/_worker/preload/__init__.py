"""Importing the app once, in a process that runners are then forked from."""

import gc
import io
import sys
from contextlib import suppress

from surefoot._app.loader import load_app
from surefoot._worker.preload.hazards import Hazards, reopen
from surefoot._worker.preload.seeds import Seeds

IS_SUPPORTED = sys.platform == "linux"  # the system libraries of macOS do not survive a fork


class Preload:
    """An imported app, and what its import has left in this process."""

    def __init__(self, app_path: str) -> None:
        self._hazards = Hazards()
        self._seeds = Seeds()
        with self._seeds.watching():
            self.app = load_app(app_path)

    def hazard(self) -> str | None:
        """What forks of this process would lack or share, as the end of a sentence about the import."""
        gc.collect()  # which closes what the import has dropped
        return self._hazards.find()

    def prepare(self) -> None:
        """Once, before the first fork."""
        objects = gc.get_objects()
        self._seeds.find_in(objects)
        for file in objects:
            if type(file) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
                with suppress(OSError, ValueError):
                    file.flush()  # or each fork would write it again
        self._files = self._hazards.open_files()

    def separate(self) -> None:
        """In each fork: have what an import of its own would have given it."""
        self._seeds.renew()
        for descriptor in self._files:
            reopen(descriptor)
