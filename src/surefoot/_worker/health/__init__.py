"""What `--health` serves. A worker without that option imports none of this.

server    HTTP, on threads, so that no client can stall the supervisor
  monitor   the answers, worked out on the supervisor's loop
    samples   what the database says, asked once for any number of clients
    tally     this worker's runs, counted by the batch
    metrics   both of those in Prometheus's format
"""

from surefoot._worker.health.monitor import Monitor

__all__ = ["Monitor"]
