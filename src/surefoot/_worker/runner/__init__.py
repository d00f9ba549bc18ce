"""A runner: the process that imports the app and runs its tasks. It gets its jobs from the supervisor."""

from surefoot._worker.runner.process import main

__all__ = ["main"]
