"""`python -m examples.translations.admin.restore FOLDER`"""

import shutil
from pathlib import Path

from surefoot import ConfigurationError

from . import owner
from .backup import lasting_stores


def restore(folder: Path) -> None:
    """Restore a backup into an empty database. Start the API and the workers only afterwards."""
    with owner.connect() as conn:
        if conn.execute("select from pg_namespace where nspname in ('translations', 'surefoot')").rowcount:
            raise ConfigurationError("the database is not empty: restore into a new one")
    for name, store in lasting_stores().items():
        shutil.copytree(folder / name, store, dirs_exist_ok=True)
    no_replication = "--no-publications", "--no-subscriptions"  # the owner may lack the right to create them
    owner.postgres_program("pg_restore", "--single-transaction", *no_replication, str((folder / "database").resolve()))
    owner.surefoot("quarantine")
    with owner.connect() as conn:  # any of this mail may have gone out since the backup
        conn.execute("update notifications set mail = 'skipped' where mail = 'pending'")
        conn.execute("update notifications set mail = 'unknown' where mail = 'sending'")


if __name__ == "__main__":
    owner.run(restore)
