"""Where setup.sh put things. Any Python can import this."""

import os
import sys
import tempfile
from pathlib import Path

HOME = Path(os.environ.get("PEERS_HOME", f"{tempfile.gettempdir()}/peers"))
BENCH = Path(__file__).resolve().parent.parent
ADAPTERS = BENCH / "adapters"
POSTGRES_URL = f"postgresql://postgres@127.0.0.1:{os.environ.get('PEERS_PG_PORT', 5501)}/"
REDIS_PORT = int(os.environ.get("PEERS_REDIS_PORT", 6501))
CPU_LOCK = os.environ.get("CPU_LOCK", f"{tempfile.gettempdir()}/cpu.lock")


def switch_to_driver_python():
    """Start this program again with the Python that has the driver's libraries, unless it is that one."""
    venv = HOME / "venv/driver"
    if not venv.exists():
        sys.exit(f"nothing is installed in {HOME}: run bench/setup.sh first")
    if not venv.samefile(sys.prefix):
        python = str(venv / "bin/python")
        os.execv(python, [python, *sys.argv])
