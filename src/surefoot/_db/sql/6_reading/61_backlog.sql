-- How much there is to do, without reading the jobs that have ended.

create or replace function queue_for(of_kind text, own_queue text) returns text
language sql stable
return coalesce(own_queue, (select t.queue from task t where t.kind = of_kind), 'default');

-- Jobs in `blocked` or `waiting` that the next `advance` will make ready. One may come up twice.
create or replace function jobs_behind() returns table (id uuid, kind text, queue text, at timestamptz)
language sql stable
begin atomic
  select next.*, at from due_timers(), unnest(subjects) subject, lateral (
    (select id, kind, queue from blocked where purpose = 'admit' and lock = subject and run_at <= statement_timestamp()
       and (select true from holder_of(subject)) is null order by run_at, id limit 1)
    union all
    select id, kind, queue from waiting where purpose = 'resume' and id = subject) next;
end;

-- Jobs whose time has come. With no worker running, some have not been moved to `ready`, and their tenant is unknown.
-- Those that are `behind` are still in `blocked` or `waiting`.
create or replace function due_jobs()
returns table (kind text, queue text, tenant text, jobs bigint, due float8, behind boolean)
language sql stable
begin atomic
  select kind_of(route), queue_for(kind_of(route), own_queue_of(route)), tenant collate "default", count(*), min(due), false
  from ready group by route, tenant
  union all
  select kind, queue_for(kind, queue), '', count(*), epoch(min(run_at)), false
  from scheduled where run_at <= statement_timestamp() group by kind, queue
  union all
  select kind, queue_for(kind, queue), '', count(distinct id), epoch(min(at)), true from jobs_behind() group by kind, queue;
end;

-- For an autoscaler: the jobs that run, and those that pauses and limits would let start, in one queue or in all.
create or replace function backlog(queue text default null) returns bigint
language sql stable security definer set jit = off
return (
  select coalesce(sum(jobs), 0) from (
    select queue, least(sum(jobs), (select min(r.jobs) from capacity(kind, limited_tenant, statement_timestamp()) r)) as jobs
    from (select *, case when exists (select from task_limit l where l.kind = d.kind and per_tenant) then tenant end
                    as limited_tenant from due_jobs() d) due
    where not exists (select from pause p where p.queue = due.queue) group by kind, queue, limited_tenant
    union all
    select queue, cardinality(ids) from running) work
  where backlog.queue is null or work.queue = backlog.queue);

-- What the command line, the metrics and the dashboard show. A job that waits for a lock is not due.
create or replace function backlog_by_queue()
returns table (queue text, paused boolean, oldest_due float8, counts jsonb)
language sql stable security definer set jit = off
begin atomic
  with others (kind, queue, places, jobs) as (
    select kind, queue, '{scheduled,queued}'::text[], count(*) from scheduled where run_at > statement_timestamp()
    group by 1, 2
    union all select kind, queue, '{blocked,queued}', count(*) from blocked group by 1, 2
    union all select kind, queue, '{waiting}', count(*) from waiting group by 1, 2
    union all select kind, own_queue, '{running}', sum(cardinality(ids)) from running group by 1, 2
    union all select kind, queue, array[state::text], sum(jobs) from tally group by kind, queue, state
  ), parts (queue, places, jobs, due) as (
    select queue, case when behind then '{ready}' else '{ready,queued}' end::text[], jobs, due from due_jobs()
    union all select queue_for(kind, queue), places, jobs, null from others where jobs > 0
    union all select queue, '{paused}', 0, null from pause
    union all select queue, '{published}', 0, null from task
  )
  select queue, bool_or(place = 'paused'),
         case when min(due) is not null then greatest(epoch(statement_timestamp()) - min(due), 0) end,
         coalesce(jsonb_object_agg(place, jobs) filter (where jobs > 0), '{}')
  from (select queue, place, sum(jobs) as jobs, min(due) as due from parts, unnest(places) place group by 1, 2) counted
  group by queue order by queue;
end;

select allow('{producer}', 'backlog', 'backlog_by_queue');
