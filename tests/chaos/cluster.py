"""A primary with a synchronous replica."""

import contextlib

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from surefoot.dev.postgres import Postgres
from tests.support.proxy import Proxy
from tests.support.replicas import base_backup
from tests.support.waiting import until

OWNER = "app"  # of the schema. Limits on connections do not apply to a superuser
SETTINGS = {
    "fsync": "off",  # only processes crash here, so what reaches the kernel is safe
    "full_page_writes": "off",
    "wal_init_zero": "off",
    "max_connections": "300",
    "checkpoint_timeout": "30s",
    "wal_keep_size": "128MB",
    "wal_retrieve_retry_interval": "100ms",
}


class Cluster(contextlib.ExitStack):
    def start(self):
        self._doors = []
        self.primary = self.enter_context(Postgres.temporary(settings=SETTINGS))
        self.run(f"create role {OWNER} login in role pg_signal_backend", f"alter database postgres owner to {OWNER}")

    def url(self, user="postgres"):
        """Of the primary, past the proxies. It can write while everybody else cannot."""
        return make_conninfo(self.primary.url(), user=user, options="-c default_transaction_read_only=off")

    def connect(self, user="postgres"):
        return psycopg.connect(self.url(user), autocommit=True)

    def run(self, *statements):
        with self.connect() as conn:
            for statement in statements:
                conn.execute(statement)

    def configure(self, name, value):
        self.run(f"alter system set {name} = '{value}'", "select pg_reload_conf()")

    def door(self, role, address="127.0.0.1"):
        self.run(f"create role {role} login in role {OWNER}")
        self._doors.append(self.enter_context(Door(role, _socket_of(self.primary), address)))
        return self._doors[-1]

    def add_replica(self):
        """Returns once every commit waits for it."""
        self._replica = self._copy("--write-recovery-conf")
        self._replica.start()
        self.configure("synchronous_standby_names", "*")
        self.run("checkpoint")  # it is the checkpointer that tells the other processes
        self._await_replica()

    def crash(self):
        self.primary.stop("immediate")
        self.primary.start()
        self._await_replica()

    def promote(self):
        """The primary dies for good, and the replica takes its address."""
        self.primary.remove()
        self.primary = self._replica
        self.configure("synchronous_standby_names", "")
        with self.connect() as conn:
            assert conn.execute("select pg_promote()").fetchone() == (True,)
        self._redirect()

    def back_up(self):
        return self._copy(restore_command="false")

    def restore(self, backup):
        """Both servers die for good, and the backup is recovered as far as it goes."""
        self.primary.remove()
        self._replica.remove()
        (backup.data_dir / "recovery.signal").touch()
        backup.start()
        self.primary = backup
        self.configure("synchronous_standby_names", "")
        with self.connect() as conn:
            until(lambda: conn.execute("select where not pg_is_in_recovery()").rowcount)
        self._redirect()

    def _copy(self, *options, **settings):
        copy = self.enter_context(base_backup(self.primary, *options, settings=SETTINGS | settings))
        copy.port = None
        return copy

    def _redirect(self):
        for door in self._doors:
            door.target = _socket_of(self.primary)

    def _await_replica(self):
        with self.connect() as conn:
            in_step = "select from pg_stat_replication where state = 'streaming' and sync_state = 'sync'"
            until(lambda: conn.execute(in_step).rowcount, 60, "the replica did not catch up")
            conn.execute("insert into chaos.purchase values (0)")  # once it has this, it has all before it


class Door(Proxy):
    """One client's way to the primary: a role of its own, and a network that can fail."""

    def __init__(self, role, target, address):
        super().__init__(target, address)
        self.role = role
        self.address = f"{self.url(user=role)}&connect_timeout=2"


def _socket_of(server):
    return "{host}/.s.PGSQL.{port}".format(**conninfo_to_dict(server.url()))
