"""The supervisor: the process that claims jobs, watches them run and records their ends. It runs no task code."""

from surefoot._worker.supervisor.main import run_worker

__all__ = ["run_worker"]
