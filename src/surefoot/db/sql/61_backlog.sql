-- How much there is to do, without reading the jobs that succeeded.

create or replace function queue_for(of_kind text, own_queue text) returns text
language sql stable
return coalesce(own_queue, (select t.queue from task t where t.kind = of_kind), 'default');

-- Jobs whose time has come. With no worker running, some have not been moved to `ready`, and their tenant is unknown.
create or replace function due_jobs() returns table (kind text, queue text, mark text, jobs bigint, due float8)
language sql stable
begin atomic
  select parts[1], queue_for(parts[1], nullif(parts[2], '')), tenant collate "default", jobs, due
  from (select string_to_array(route collate "default", chr(31)) as parts, tenant, count(*) as jobs, min(due) as due
        from ready group by route, tenant) lanes
  union all
  select kind, queue_for(kind, queue), '', count(*), epoch(min(run_at))
  from scheduled where run_at <= statement_timestamp() group by kind, queue
  union all
  select kind, queue_for(kind, queue), '', count(distinct id), epoch(min(at))
  from alarm, unnest(subjects) subject, lateral (
    (select id, kind, queue from blocked where purpose = 'admit' and lock = subject and run_at <= statement_timestamp()
       and (select true from holder where lock = subject) is null order by run_at, id limit 1)
    union all
    select id, kind, queue from waiting where purpose = 'resume' and id = subject) next
  where at <= statement_timestamp() group by kind, queue;
end;

-- For an autoscaler: the jobs that run, and those that pauses and limits would let start, in one queue or in all.
create or replace function backlog(queue text default null) returns bigint
language sql stable security definer set jit = off
return (
  select coalesce(sum(jobs), 0) from (
    select queue, least(sum(jobs), (select min(r.jobs) from room(kind, bucket_mark, statement_timestamp()) r)) as jobs
    from (select *, case when exists (select from task_limit l where l.kind = d.kind and per_tenant) then mark end
                    as bucket_mark from due_jobs() d) due
    where not exists (select from pause p where p.queue = due.queue) group by kind, queue, bucket_mark
    union all
    select queue, cardinality(ids) from running) work
  where backlog.queue is null or work.queue = backlog.queue);

create or replace function backlog_by_queue()
returns table (queue text, paused boolean, ready bigint, oldest_due float8, scheduled bigint, blocked bigint,
               waiting bigint, running bigint, failed bigint, uncertain bigint)
language sql stable security definer set jit = off
begin atomic
  with others (kind, queue, place) as (
    select kind, queue, 'scheduled' from scheduled where run_at > statement_timestamp()
    union all select kind, queue, 'blocked' from blocked
    union all select kind, queue, 'waiting' from waiting
    union all
    select j.kind, j.queue, o.state::text from outcome o join job j on j.id = any(array[o.id])
    where o.state <> 'succeeded' and o.state in ('failed', 'uncertain')
  ), counts (queue, place, jobs, due) as (
    select queue, 'ready', jobs, due from due_jobs()
    union all
    select queue, 'running', sum(cardinality(ids)), null from running group by 1
    union all
    select queue_for(kind, queue), place, count(*), null from others group by kind, queue, place
    union all select queue, 'paused', 0, null from pause
    union all select queue, 'published', 0, null from task
  )
  select queue, bool_or(place = 'paused'), coalesce(sum(jobs) filter (where place = 'ready'), 0),
         case when min(due) is not null then greatest(epoch(statement_timestamp()) - min(due), 0) end,
         coalesce(sum(jobs) filter (where place = 'scheduled'), 0),
         coalesce(sum(jobs) filter (where place = 'blocked'), 0),
         coalesce(sum(jobs) filter (where place = 'waiting'), 0),
         coalesce(sum(jobs) filter (where place = 'running'), 0),
         coalesce(sum(jobs) filter (where place = 'failed'), 0),
         coalesce(sum(jobs) filter (where place = 'uncertain'), 0)
  from counts group by queue order by queue;
end;

select allow('{producer}', 'backlog', 'backlog_by_queue');
