-- compatible from: 1
--
-- A job's state is the table that it is in. `job` holds what was asked; one narrow row moves along
--
--   blocked | scheduled | waiting  ->  ready  ->  running  ->  outcome
--
-- Rows move to the right freely. Whoever moves one to the left, or takes it out of line, first locks its `job` row.
--
-- Jobs that were enqueued together and are alike travel as a *bundle*: up to 256 share one row of `ready` and
-- then of `running`, which has the lowest id and lists the `others`. Whoever wants one alone unbundles it first.
--
-- There are no foreign keys: they would cost a lookup and a lock per job, and only `purge` deletes jobs.

create type state as enum ('queued', 'running', 'waiting', 'succeeded', 'cancelled', 'failed', 'uncertain');
create type guarantee as enum ('at_least_once', 'transactional', 'at_most_once');

-- Jobs -------------------------------------------------------------------------------------------------------------

-- A job that succeeds at its first run never updates this row.
create table job (
  id          uuid primary key,
  created_at  timestamptz not null,
  run_at      timestamptz not null,
  expires_at  timestamptz,                    -- until the first run
  started_at  timestamptz,                    -- of the last run that did not succeed
  parent_id   uuid,
  born_in     bigint,                         -- the database's `incarnation()`
  priority    integer,                        -- null: the task's
  attempts    integer not null default 0,     -- runs that are over and did not succeed
  spent       integer not null default 0,     -- those that count against the task's retry policy
  crashes     integer not null default 0,     -- crashes and lost leases that it was present at
  cancelled   boolean not null default false,
  restored    boolean not null default false, -- it may have run in a past that a restore has undone
  kind        text not null,
  queue       text,                           -- null: the task's
  tenant      text,
  key         text,
  lock        text,
  coalesce_on text,
  on_failure  text,                           -- as the producer knew it, until the task is published
  trace       text,                           -- the W3C traceparent of its enqueue
  error_code  text,
  error       text,
  payload     json                            -- null: its content has been erased
);

-- The job that an idempotency key or a coalesce name stands for.
create table job_name (
  digest uuid primary key,
  job_id uuid not null
);

create table blocked (
  id     uuid primary key,
  lock   uuid not null,
  run_at timestamptz not null,
  kind   text not null,                       -- here and below, as in `job`: counting then needs no lookup per row
  queue  text
);
create index blocked_in_line on blocked (lock, run_at, id);

create table scheduled (
  id     uuid primary key,
  run_at timestamptz not null,
  kind   text not null,
  queue  text
);
create index scheduled_by_time on scheduled (run_at);

create table waiting (
  id    uuid primary key,
  steps text[] not null,
  kind  text not null,
  queue text
);

-- No index on id: `lane` and `due` follow from the job's row.
create table ready (
  due        float8 not null,                 -- run_at in epoch seconds, so that a worker's cursor is exact
  id         uuid not null,
  expires_at timestamptz,
  size       integer not null,                -- bytes of payload
  lane       text collate "C" not null,
  others     uuid[]
);
alter table ready alter others set storage plain;
create index ready_in_line on ready (lane, due, id);
create index ready_bundles on ready (id) where others is not null;

create table running (
  id         uuid primary key,
  token      bigint not null,
  worker_id  bigint not null,
  started_at timestamptz not null,
  attempt    integer not null,
  plain      boolean not null,                -- no lock, permit or parent waits for its end
  kind       text not null,
  queue      text not null,
  others     uuid[]
);
alter table running alter others set storage plain;
create index running_bundles on running (id) where others is not null;

create table outcome (
  id          uuid primary key,
  token       bigint,
  started_at  timestamptz,
  finished_at timestamptz not null,
  attempts    integer not null,
  state       state not null,
  result      json
);
create index outcome_unsuccessful on outcome (state, id) where state <> 'succeeded';

-- The jobs that got an outcome together. Retention goes by this, which spares `outcome` an index entry per job.
create table ended (
  at     timestamptz not null,
  state  state not null,
  erased boolean not null default false,
  again  boolean not null default false,      -- retention must look again, and `at` says when, not when they ended
  kind   text not null,
  ids    uuid[] not null
) with (toast_tuple_target = 8160);
alter table ended alter ids set storage external;
create index ended_by_kind on ended (kind, state, erased, at);
create index ended_by_time on ended (at);

-- What happened to a job, apart from what the tables above already tell. Progress rows have no state.
create table event (
  job_id     uuid not null,
  at         timestamptz not null,
  attempt    integer not null,
  state      state,
  error_code text,
  error      text,
  progress   text                             -- JSON, but a logical replica must be able to compare whole rows
);
create index event_in_order on event (job_id, at);

-- Running jobs whose worker must stop them.
create table cancellation (
  id uuid primary key
);

-- Something for a worker to look at when its time comes. Others leave these instead of acting, so that they
-- neither race with a worker nor hold it up.
create type alarm_purpose as enum ('admit', 'expire', 'resume');
create table alarm (
  at       timestamptz not null,
  purpose  alarm_purpose not null,
  subjects uuid[] not null                    -- locks to admit to, or else jobs
);
create index alarm_by_time on alarm (at);

create sequence token;

-- Until when, in epoch milliseconds, some worker waits for notifications. A sequence, because producers read it
-- at every enqueue: it has no snapshots, locks or dead rows.
create unlogged sequence idle_until minvalue 0;

-- Tasks and workers ------------------------------------------------------------------------------------------------

-- Each task as last published.
create table task (
  kind         text primary key,
  queue        text not null,
  priority     integer not null,
  guarantee    guarantee not null,
  on_failure   text,
  keep         interval,                      -- null: for ever
  keep_content interval,
  encrypted    boolean not null,
  arguments    json not null,
  published_at timestamptz not null
);

create table worker (
  id           bigint primary key,
  renewed_at   timestamptz not null,
  steady_since timestamptz not null,          -- since when it has renewed without a gap
  started_at   timestamptz not null,
  lease        interval not null,
  lost         boolean not null default false,
  pid          integer not null,
  host         text not null,
  queues       text[]                         -- null: all
);

-- Each task as one worker's code defines it. Recovery of that worker's runs goes by this.
create table worker_task (
  worker_id bigint,
  kind      text,
  guarantee guarantee not null,
  attempts  integer not null,
  delay     float8 not null,
  factor    float8 not null,
  max_delay float8 not null,
  timeout   float8,
  keyless_until timestamptz not null,         -- until then it could not open this kind's content
  primary key (worker_id, kind)
);

-- One row: which database this was when a worker last looked.
create table identity (
  incarnation bigint primary key,
  traits      jsonb not null,
  restored_at timestamptz,
  marking     boolean not null default false  -- `to_mark` is not empty yet
);

-- Jobs that were unfinished at a restore, until they are marked as `restored`.
create table to_mark (
  turn   bigint primary key generated always as identity,
  spared bigint,                              -- the incarnation whose jobs are new
  ids    uuid[] not null
);

-- Flow control -----------------------------------------------------------------------------------------------------

create table holder (
  lock   uuid primary key,
  job_id uuid not null
);

create table task_limit (
  kind        text,
  name        text,
  concurrency integer,
  rate        integer,
  period      interval,
  per_tenant  boolean not null,
  primary key (kind, name)
);

-- A bucket is a limit, or one tenant's part of it.
create table permit (
  bucket   uuid,
  job_id   uuid,
  taken_by xid8 not null default pg_current_xact_id(),
  primary key (bucket, job_id)
);
create index permit_by_job on permit (job_id);

-- A running total of a bucket's starts, one row per claim, so that any window is the difference of two rows.
create table start_count (
  bucket uuid not null,
  at     timestamptz not null,
  before bigint not null,
  after  bigint not null
);
create index start_count_in_order on start_count (bucket, at);

create table pause (
  queue     text primary key,
  paused_at timestamptz not null
);

create table schedule (
  name        text primary key,
  app         text not null,
  expression  text not null,
  tz          text not null,
  kind        text not null,
  declared_at timestamptz not null,
  fired_at    timestamptz,
  retired     boolean not null default false
);

-- Durable calls ----------------------------------------------------------------------------------------------------

create type step_call as enum ('step', 'once', 'sleep', 'wait_for', 'gather');
create type step_state as enum ('open', 'done', 'failed');
create table step (
  job_id      uuid,
  name        text,
  turn        integer,                        -- counts the waits for one signal name; otherwise 0
  call        step_call not null,
  state       step_state not null,
  started_at  timestamptz not null,
  finished_at timestamptz,
  wake_at     timestamptz,
  open_child  integer,                        -- the position of one that a `gather` last found unfinished
  value       json,
  primary key (job_id, name, turn)
);

create table signal (
  job_id  uuid,
  name    text,
  seq     bigint generated always as identity,
  sent_at timestamptz not null,
  value   json not null,
  primary key (job_id, name, seq)
);

create table child (
  parent_id uuid,
  step      text,
  position  integer,
  id        uuid not null,
  primary key (parent_id, step, position)
);

-- Arguments of functions -------------------------------------------------------------------------------------------

-- Jobs that share their options. `payloads` holds their JSON texts, separated by chr(30).
create type batch as (
  first integer, count integer, kind text, queue text, priority integer, tenant text, key text, lock text,
  coalesce_on text, on_failure text, run_at timestamptz, expires interval, trace text, restored boolean,
  payloads text
);

-- What a worker wants from one lane: at most `depth` rows after a cursor. The lanes of one `merge` yield `share` jobs
-- between them, oldest first. `singly` asks for a row of `running` per job.
create type pick as (
  lane text, due float8, id uuid, depth integer, queue text, tier integer, merge integer, share integer,
  singly boolean, limited boolean, buckets uuid[]
);

-- Jobs from one pick that are alike, with their ids and payloads joined.
create type claimed as (
  pick integer, ids text, token bigint, attempt integer, due float8, waited float8, tenant text, payloads text,
  trace text, restored boolean, plain boolean, bundled boolean, rows integer, last_row text
);

create type ending as enum (
  'unstarted', 'held',                        -- none of its code ran; a held job may have run before a restore
  'snoozed', 'suspended',                     -- nothing was left half done
  'failed', 'uncertain',                      -- the task's own verdict
  'error', 'killer',                          -- its own fault; a killer had to be stopped with its whole process
  'interrupted', 'bystander', 'lost'          -- not its fault: it was stopped, a neighbour crashed, its worker died
);
create type report as (id uuid, token bigint, ending ending, code text, error text, delay float8, steps text[]);

-- These tables are nearly empty when all is well, and all their rows die young. Vacuum them by count, not by
-- proportion, and never take the exclusive lock that giving back their pages would need.
do $$
declare
  name text;
begin
  foreach name in array '{blocked,scheduled,waiting,ready,running,alarm,holder,permit,start_count}'::text[] loop
    execute format(
      'alter table %I set (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000, '
      'autovacuum_vacuum_cost_delay = 0, vacuum_truncate = off)', name);
  end loop;
  -- A publication for all tables refuses deletes from one that has neither this nor a key.
  foreach name in array '{ready,ended,event,alarm,start_count}'::text[] loop
    execute format('alter table %I replica identity full', name);
  end loop;
  -- Retention deletes from these as fast as jobs come.
  foreach name in array '{job,job_name,outcome,ended,event,step,child}'::text[] loop
    execute format(
      'alter table %I set (autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_limit = 4000, '
      'vacuum_truncate = off)', name);
  end loop;
end $$;
