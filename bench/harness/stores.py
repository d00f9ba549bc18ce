"""A fresh, durable place for one trial's jobs: a PostgreSQL database or a Redis server."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time

import psutil
import psycopg
import redis

from harness.errors import require
from harness.home import HOME, POSTGRES_URL, REDIS_PORT
from harness.meters import cpu_seconds, tree_sum

COPIES = "backlog_"


def administer(sql):
    with psycopg.connect(POSTGRES_URL + "postgres", autocommit=True) as conn:
        cursor = conn.execute(sql)
        return [value for (value,) in cursor] if cursor.description else []


def copies(prefix=""):
    return administer(f"select datname from pg_database where starts_with(datname, '{COPIES}{prefix}')")


def drop_copies():
    for name in copies():
        administer(f"drop database {name}")


class Postgres:
    def __init__(self):
        self.name = f"bench_{os.getpid()}"
        self.url = POSTGRES_URL + self.name
        administer(f"create database {self.name}")
        self.connect()
        self.conn.execute("create table effect (i integer not null)")  # what transactional jobs write
        self.conn.execute("checkpoint")  # so that none falls inside the run
        self.server_pid = psutil.Process(self.conn.info.backend_pid).ppid()

    def connect(self):
        self.conn = psycopg.connect(self.url, autocommit=True, prepare_threshold=None)
        for setting in ("fsync", "synchronous_commit", "full_page_writes"):
            require(self.ask(f"show {setting}") == "on", f"{setting} is not on")
        self.conn.execute("set max_parallel_workers_per_gather = 0; set jit = off")  # for our probes only

    def has_copy(self, name):
        return bool(copies(name))

    def keep_copy(self, name):
        oid = self.ask("select oid from pg_database where datname = current_database()")
        self.conn.close()
        administer(f"create database {COPIES}{name}_{oid} template {self.name}")

    def restore_copy(self, name):
        """Under the original's oid, or surefoot would take it for a database restored from a backup."""
        copy = copies(name)[0]
        self.close()
        administer(f"create database {self.name} template {copy} oid {copy.rpartition('_')[2]}")
        self.connect()

    def set_for_others(self, setting, value):
        """For the connections that are opened from now on."""
        self.conn.execute(f"alter database {self.name} set {setting} = '{value}'")

    def ask(self, sql):
        return self.conn.execute(sql).fetchone()[0]

    def count(self, sql):
        return int(self.ask(sql))

    def cpu(self):
        prober = self.conn.info.backend_pid
        return tree_sum(self.server_pid, lambda process: 0 if process.pid == prober else cpu_seconds(process))

    def wal(self):
        return self.count("select pg_current_wal_insert_lsn() - '0/0'")

    def connections(self):
        return self.count(
            "select count(*) from pg_stat_activity "
            "where datname = current_database() and backend_type = 'client backend' and pid <> pg_backend_pid()"
        )

    def buffers(self):
        """How many this database's sessions have read. One reports the last of them when it ends."""
        while self.ask(
            "select count(*) from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid() "
            "and backend_type = 'client backend' and application_name <> 'open write'"
        ):
            time.sleep(0.05)
        self.conn.execute("select pg_stat_force_next_flush()")
        return self.count("select blks_hit + blks_read from pg_stat_database where datname = current_database()")

    def count_statements(self):
        self.conn.execute("create extension pg_stat_statements")
        self.set_for_others("pg_stat_statements.track", "top")

    def statements(self):
        ours = "select oid from pg_database where datname = current_database()"
        return self.count(f"select coalesce(sum(calls), 0) from pg_stat_statements(false) where dbid = ({ours})")

    def settle(self):
        """Do now what autovacuum would do to the loaded tables at some random moment."""
        loaded = "select relid::regclass::text from pg_stat_user_tables where pg_relation_size(relid) > 65536"
        for table in self.ask(f"select array({loaded})"):
            self.conn.execute(f"vacuum (analyze) {table}")

    def unlogged(self):
        return self.ask("select array(select relname::text from pg_class where relpersistence = 'u' and relkind = 'r')")

    @contextlib.contextmanager
    def old_snapshot(self):
        with psycopg.connect(self.url, autocommit=True) as conn:
            conn.execute("begin isolation level repeatable read")
            conn.execute("select count(*) from pg_class")
            yield
            held = f"select backend_xmin is not null from pg_stat_activity where pid = {conn.info.backend_pid}"
            require(self.ask(held), "the snapshot was not held to the end")

    @contextlib.contextmanager
    def open_write(self):
        with psycopg.connect(self.url, application_name="open write") as conn:
            conn.execute("insert into effect values (0)")
            yield

    def close(self):
        self.conn.close()
        administer(f"drop database if exists {self.name} with (force)")


class Redis:
    def __init__(self, fsync):
        self.directory = tempfile.mkdtemp(prefix="redis", dir=HOME)
        self.url = f"redis://127.0.0.1:{REDIS_PORT}/0"
        config = {
            "bind": "127.0.0.1",
            "port": REDIS_PORT,
            "dir": self.directory,
            "save": "",
            "appendonly": "yes",
            "appendfsync": "always" if fsync else "no",
            "auto-aof-rewrite-percentage": 0,
        }
        flags = [word for name, value in config.items() for word in (f"--{name}", str(value))]
        self.server = subprocess.Popen(["redis-server", *flags], stdout=subprocess.DEVNULL)
        time.sleep(0.5)
        require(self.server.poll() is None, f"redis-server did not start (is port {REDIS_PORT} taken?)")
        self.conn = redis.Redis.from_url(self.url, protocol=2)

    def count(self, lua):
        return int(self.conn.eval(lua, 0))

    def cpu(self):
        return tree_sum(self.server.pid, cpu_seconds)

    def wal(self):
        return self.conn.info("persistence")["aof_current_size"]

    def connections(self):
        return self.conn.info("clients")["connected_clients"] - 1

    def settle(self):
        pass

    def unlogged(self):
        return []

    def close(self):
        self.server.kill()
        self.server.wait()
        shutil.rmtree(self.directory)
