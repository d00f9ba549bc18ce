-- Reading jobs: by id, by filter, and as they change.

create or replace function get_jobs(ids uuid[]) returns setof jobs
language plpgsql stable as $$
begin
  return query select j.* from unnest(ids) u (id), lateral (select * from jobs where id = u.id offset 0) j;
end $$;

-- Ids of matching jobs, newest first. Starts from the smallest table that can hold jobs of the wanted state.
create or replace function find_jobs(filter jsonb, before uuid, count integer) returns uuid[]
language plpgsql stable as $$
declare
  source text := case filter ->> 'state'
    when 'queued' then 'select id from blocked union all select id from scheduled union all select id from ready'
    when 'running' then 'select id from running'
    when 'waiting' then 'select id from waiting'
    else case when filter ? 'state' then format('select id from outcome where state = %L', filter ->> 'state')
              else 'select id from job' end
  end;
  ids uuid[];
begin
  execute format($query$
    select array(
      select s.id from (select id from (%s) s where id < $2 order by id desc offset 0) s
      cross join lateral (select * from job where id = s.id offset 0) j
      where (not $1 ? 'kind' or j.kind = $1 ->> 'kind')
        and (not $1 ? 'tenant' or j.tenant = $1 ->> 'tenant')
        and (not $1 ? 'parent_id' or j.parent_id = ($1 ->> 'parent_id')::uuid)
        and (not $1 ? 'queue'
             or coalesce(j.queue, (select queue from task where kind = j.kind), 'default') = $1 ->> 'queue')
        and (not $1 ? 'code' or j.error_code = $1 ->> 'code'
                                and (select state from outcome where id = j.id) is distinct from 'succeeded')
      limit $3)
    $query$, source)
  into ids using filter, coalesce(before, 'ffffffff-ffff-ffff-ffff-ffffffffffff'), count;
  return ids;
end $$;

-- For each id: whether the job exists and, once it has ended, how.
create or replace function outcomes(ids uuid[])
returns table (id text, kind text, state text, code text, result text)
language plpgsql stable as $$
begin
  return query
  select u.id::text, j.kind, o.state::text, j.error_code, coalesce(o.result::text, 'null')
  from unnest(ids) u (id)
  left join job j on j.id = any(array[u.id])
  left join outcome o on o.id = any(array[u.id])
  where j.id is null or o.id is not null;
end $$;

-- A job's story after a position, which is an instant in epoch microseconds. What the state tables already say is
-- not stored twice, so a job that simply succeeds writes no event. `last` marks the end of an ended job's story.
create or replace function events(of_job uuid, after bigint)
returns table ("position" bigint, at timestamptz, state text, attempt integer, error_code text, error text,
               progress text, last boolean)
language plpgsql stable as $$
#variable_conflict use_column
declare
  since timestamptz := timestamptz 'epoch' + after * interval '1 microsecond';
  ended_at timestamptz := (select finished_at from outcome where id = of_job);
begin
  return query
  select distinct on (at) (extract(epoch from at) * 1000000)::bigint, at, coalesce(state, 'running')::text, attempt,
         error_code, error, progress::text, coalesce(at = ended_at, false)
  from (
    select at, state, attempt, error_code, error, progress from event where job_id = of_job and at > since
    union all
    select created_at, 'queued', 0, null, null, null from job where id = of_job
    union all
    select started_at, 'running', attempt, null, null, null from running where id = of_job
    union all
    select e.at, e.state, o.attempts, null, null, null
    from outcome o, lateral (values (o.started_at, 'running'::state), (o.finished_at, o.state)) e (at, state)
    where o.id = of_job and o.state = 'succeeded'
  ) story
  where at > since order by at;
end $$;

-- Which of these readers have something to read: more events, or the end of the job.
create or replace function with_news(ids uuid[], positions bigint[]) returns table (id text, after bigint)
language plpgsql stable as $$
begin
  return query
  select u.id::text, u.position from unnest(ids, positions) u (id, position)
  where (select true from outcome o where o.id = u.id) or (select true from job j where j.id = u.id) is null
     or exists (select from events(u.id, u.position));
end $$;

create or replace function timeline_steps(of_job uuid)
returns table (name text, call text, state text, started_at timestamptz, finished_at timestamptz, wake_at timestamptz,
               children jsonb)
language plpgsql stable as $$
begin
  return query
  select s.name, s.call::text, s.state::text, s.started_at, s.finished_at, s.wake_at, (
    select jsonb_object_agg(counted.state, counted.jobs) from (
      select (select j.state from jobs j where j.id = c.id) as state, count(*) as jobs
      from child c where s.call = 'gather' and c.parent_id = of_job and c.step = s.name group by 1) counted)
  from step s where s.job_id = of_job order by s.started_at, s.turn;
end $$;

-- The one function that reads every job, and so the one that is left to the planner.
create or replace function stats()
returns table (queue text, paused boolean, counts jsonb, oldest_due float8)
language sql stable
begin atomic
  select queue, bool_or(p.queue is not null),
         coalesce(jsonb_object_agg(state, jobs) filter (where state is not null), '{}'),
         max(epoch(now()) - epoch(first_due)) filter (where state = 'queued' and first_due <= now())
  from (select queue, state, count(*) as jobs, min(run_at) as first_due from jobs group by queue, state) counted
  full join pause p using (queue)
  group by queue order by queue;
end;

create or replace function list_workers()
returns table (id text, host text, pid integer, queues text[], started_at timestamptz, silent_for float8)
language plpgsql stable as $$
begin
  return query
  select lpad(to_hex(w.id), 16, '0'), w.host, w.pid, w.queues, w.started_at,
         epoch(clock_timestamp()) - epoch(w.renewed_at)
  from worker w where not w.lost order by w.started_at;
end $$;
