"""The benchmark's databases, on the PostgreSQL that bench/setup.sh starts."""

import contextlib
from pathlib import Path

import psycopg
import surefoot
from bench.harness.home import POSTGRES_URL
from surefoot._admin.tokens import mint
from surefoot._db.session import blocking


def sql(database, statement):
    with psycopg.connect(POSTGRES_URL + database, autocommit=True) as conn:
        cursor = conn.execute(statement)
        return cursor.fetchall() if cursor.description else []


@contextlib.contextmanager
def temporary(name):
    sql("postgres", f"drop database if exists {name} with (force)")
    sql("postgres", f"create database {name}")
    try:
        yield POSTGRES_URL + name
    finally:
        sql("postgres", f"drop database {name} with (force)")


def prepare(url, **scope):
    """Migrate, and give a new token."""
    with contextlib.closing(surefoot.App(url)) as app:
        app.client.database.migrate()
        return blocking(mint(app.client.database.blocking, **scope))


def with_history(jobs):
    """The name of a database with this many jobs. Loading it takes minutes, so it is kept for the next run.

    After a change to the tables, drop it.
    """
    name = f"web_history_{jobs}"
    if not sql("postgres", f"select 1 from pg_database where datname = '{name}'"):
        print(f"Loading {jobs:,} jobs into {name}, which stays until you drop it.", flush=True)
        sql("postgres", "drop database if exists web_loading")
        sql("postgres", "create database web_loading")
        prepare(POSTGRES_URL + "web_loading")
        history = Path(__file__).with_name("history.sql").read_text()
        sql("web_loading", f"set bench.jobs = {jobs}; set work_mem = '1GB'; set temp_buffers = '1GB'; {history}")
        sql("web_loading", "vacuum analyze")
        sql("postgres", f"alter database web_loading rename to {name}")
    return name
