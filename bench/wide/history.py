"""Ended jobs by the million, written straight into the tables with the rows that a worker would leave."""

import math
import random
import time

import psycopg
from bench.harness.home import BENCH, POSTGRES_URL
from bench.web import database

RESULT = "0.125"  # as in history.sql
PIECE = 500_000


def kept(jobs):
    """The URL of a database that stays for later runs. Drop it after a change to the tables, or after four weeks."""
    name = f"wide_stored_{jobs}"
    if not database.sql("postgres", f"select 1 from pg_database where datname = '{name}'"):
        database.sql("postgres", f"create database {name}")
        database.prepare(POSTGRES_URL + name)
    return POSTGRES_URL + name


def load(url, jobs, deadline=math.inf):
    """Goes on from where the last call stopped, and says whether all are there."""
    with psycopg.connect(url) as conn:
        if conn.execute("select to_regclass('public.plan') is null").fetchone()[0]:
            conn.execute((BENCH / "history.sql").read_text())
            conn.execute("insert into plan values (%s, now() - interval '1 minute')", [jobs])
    with psycopg.connect(url, autocommit=True) as conn:
        for done in range(conn.execute("select count(*) from surefoot.job").fetchone()[0], jobs, PIECE):
            if time.monotonic() > deadline:
                return False
            conn.execute("call add_history(%s, %s)", [done + 1, min(done + PIECE, jobs)])
            conn.execute("vacuum (freeze) surefoot.job, surefoot.outcome")  # now, while their pages are in memory
            if done + PIECE >= jobs:
                conn.execute("vacuum analyze")
    return True


def sample(site, count):
    numbers = random.sample(range(1, site.value("select jobs from plan") + 1), count)
    return site.value("select array_agg(id::text) from unnest(%s::bigint[]) u, history(u, u)", numbers)
