"""The least that a transactional job can cost: two inserts and a commit, from a client written in C."""

import re
import subprocess

from harness.home import HOME

CLIENTS = 16  # as many as a worker has slots
SCRIPT = """
begin;
insert into bare_effect values (1);
insert into bare_outcome default values;
commit;
"""


def transactions_per_second(store, seconds):
    store.conn.execute("create table bare_effect (like effect)")
    store.conn.execute("create table bare_outcome (id bigint generated always as identity primary key)")
    flags = f"--no-vacuum --protocol=prepared --client={CLIENTS} --jobs=2 --time={seconds} --file=-"
    report = subprocess.check_output([HOME / "pgbench", *flags.split(), store.url], input=SCRIPT, text=True)
    return round(float(re.search(r"^tps = ([\d.]+)", report, re.MULTILINE)[1]))
