"""What `surefoot worker` imports: the application, held at the end of its import until the clock starts."""

from protocol import SHAPE, wait_at_gate
from surefoot_tasks import app

__all__ = ["app"]

# Like a large library: half Python objects, which the collector visits, and half plain bytes.
LIBRARY = [([{"number": number} for number in range(2_200)], b"x" * 500_000) for _ in range(SHAPE.import_mb)]

wait_at_gate()
