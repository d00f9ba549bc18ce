"""A worker inside another program, the *host*: the usual supervisor on a thread, and runners in the host's process."""

from surefoot._worker.embedded.main import embedded_worker

__all__ = ["embedded_worker"]
