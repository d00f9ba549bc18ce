"""A backlog of jobs that were each enqueued in a transaction of their own.

The database makes it by itself, with the SQL function that the peer's library calls. That still takes longer than
draining it, so each is made once and copied for later trials.
"""

import hashlib
import json
from pathlib import Path

PROCEDURE = """
create procedure pg_temp.fill(draws json, n integer, pad text) language plpgsql as $$
declare
  job record;
  payload text;
begin
  for job in select draw->>0 as kind, draw->>1 as tenant, number - 1 as i
             from json_array_elements(draws) with ordinality d (draw, number) limit n
  loop
    payload := format('{"i":%s,"t":0,"pad":"%s"}', job.i, pad);
    perform ENQUEUE;
    commit;
  end loop;
end $$
"""
# Any change to the peer's functions, columns or indexes makes for another backlog.
SCHEMA = """
select md5(string_agg(definition, '' order by definition)) from (
  select pg_get_functiondef(oid) from pg_proc where oid >= 16384 and prokind in ('f', 'p')
  union all select concat_ws(' ', attrelid::regclass, attname, atttypid::regtype, attstorage, reloptions)
            from pg_attribute join pg_class c on c.oid = attrelid where c.oid >= 16384 and relkind = 'r'
  union all select pg_get_indexdef(indexrelid) from pg_index join pg_class c on c.oid = indrelid
            where c.oid >= 16384 and relkind = 'r'
) d (definition)
"""


def add_one_by_one(trial, n):
    store, shape, peer = trial.store, trial.shape, trial.peer
    procedure = PROCEDURE.replace("ENQUEUE", trial.meta["enqueue"])
    pad = "x" * peer.settings["payload"]
    # An adapter's tasks are published when it installs, so they are part of the copy.
    recipe = (store.ask(SCHEMA), procedure, shape, n, pad, trial.meta.get("published"))
    name = hashlib.sha256(repr(recipe).encode()).hexdigest()[:16]
    if not store.has_copy(name):
        draws = Path(shape.draws).read_text() if shape.draws else json.dumps([[shape.task, None]] * n)
        store.conn.execute(procedure)
        store.conn.execute("set synchronous_commit = off")  # of this session, which ends with the copy
        store.conn.execute("call pg_temp.fill(%s, %s, %s)", [draws, n, pad])
        store.keep_copy(name)
    store.restore_copy(name)
