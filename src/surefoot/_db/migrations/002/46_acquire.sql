-- `ctx.acquire`: taking from a limit's rate in the middle of a job.
alter type step_call add value 'acquire';

alter table start_count
  alter before type numeric,                  -- a cost need not be whole
  alter after type numeric,
  add period interval;                        -- of a limit that no task need declare

-- A bucket for which somebody waits.
create table limit_line (
  bucket uuid primary key,
  name   text not null,
  rate   integer not null,
  period interval not null,
  due    timestamptz                          -- of its timer: nobody can be called before then
);

create type waiter_state as enum (
  'in_line',
  'called',                                   -- its cost is reserved until `called_until`
  'aside');                                   -- it did not come in time, and gets its place back when it does

create table limit_waiter (
  job_id       uuid,
  step         text,
  bucket       uuid not null,
  limit_name   text not null,
  kind         text not null,
  cost         numeric not null,
  total        numeric not null,              -- a running total of the line's costs, only to estimate waits
  since        timestamptz not null,
  token        bigint not null,               -- of the run that last asked
  state        waiter_state not null default 'in_line',
  called_until timestamptz,
  missed       integer not null default 0,    -- calls
  primary key (job_id, step)
) with (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000, autovacuum_vacuum_cost_delay = 0,
        vacuum_truncate = off);
create index limit_waiter_in_order on limit_waiter (bucket, state, since);
