"""The worker of `surefoot dev`, as a script: it logs content, and is quick to stop."""

import sys

from surefoot.errors import SurefootError
from surefoot.logs import LogSettings
from surefoot.worker.settings import Settings
from surefoot.worker.supervisor import run_worker

if __name__ == "__main__":
    try:
        sys.exit(run_worker(Settings(sys.argv[1], lease=5, grace=2, logs=LogSettings(content=True))))
    except SurefootError as error:
        sys.exit(f"error: {error}")
