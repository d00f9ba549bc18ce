-- One event tells of both the start of a run and its end.
alter table event add started_at timestamptz;

-- Jobs whose runs did not succeed, and ended alike.
create type failure_group as (kind text, attempt integer, state state, code text, ids uuid[]);
