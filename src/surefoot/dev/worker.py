"""The worker of `surefoot dev`, as a script: it logs content, and is quick to stop."""

import sys

from surefoot._common.logs import LogSettings
from surefoot._worker.main import run_worker
from surefoot._worker.settings import Settings
from surefoot.errors import SurefootError

if __name__ == "__main__":
    try:
        sys.exit(run_worker(Settings(sys.argv[1], lease=5, grace=2, logs=LogSettings(content=True))))
    except SurefootError as error:
        sys.exit(f"error: {error}")
