"""What `surefoot worker` imports: the application, held at the end of its import until the clock starts."""

from protocol import wait_at_gate
from surefoot_tasks import app

__all__ = ["app"]

wait_at_gate()
