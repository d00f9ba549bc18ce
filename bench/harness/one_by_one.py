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
# None of these changes what is stored. The session ends when the copy is made.
QUICKLY = "set synchronous_commit = off; set plan_cache_mode = force_generic_plan; set enable_seqscan = off"


def add_one_by_one(trial, n):
    store, shape, peer = trial.store, trial.shape, trial.peer
    procedure = PROCEDURE.replace("ENQUEUE", trial.meta["enqueue"])
    pad = "x" * peer.settings["payload"]
    recipe = (peer.meta["version"], peer.meta.get("installs"), procedure, shape, n, pad)
    name = hashlib.sha256(repr(recipe).encode()).hexdigest()[:16]
    if not store.has_copy(name):
        draws = Path(shape.draws).read_text() if shape.draws else json.dumps([[shape.task, None]] * n)
        store.conn.execute(procedure)
        store.conn.execute(QUICKLY)
        store.conn.execute("call pg_temp.fill(%s, %s, %s)", [draws, n, pad])
        store.keep_copy(name)
    store.restore_copy(name)
