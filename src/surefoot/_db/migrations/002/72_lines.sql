-- While any transaction stays open, the rows of a lock's earlier jobs stay in the indexes. Nothing here reads them again.

-- A holder marks the place in its line from which to look for the next job. Only a transaction that had not committed
-- when it was chosen can have put a job before that place.
alter table lock_holder
  drop constraint lock_holder_pkey,
  add primary key (job_id),
  add run_at  timestamptz,
  add unseen  xid8[],                         -- those transactions, with all from `horizon` on
  add horizon xid8,
  add born_in bigint;                         -- the `incarnation()` in which they have these numbers
create index holder_by_lock on lock_holder (lock, job_id);

alter table blocked add added_by xid8 not null default pg_current_xact_id();
create index blocked_by_transaction on blocked (lock, added_by);

-- Each purpose has a line of its own, so that a flood of one holds up no other.
drop index timer_by_time;
create index timer_by_time on timer (purpose, at);
