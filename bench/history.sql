-- A made-up history of jobs that succeeded over three days. `plan` says how many there are, and when they ended.
create table public.plan (jobs bigint not null, until timestamptz not null);

create function public.history(first bigint, last bigint) returns table (n bigint, id uuid, at timestamptz)
language sql stable
begin atomic
  select n, surefoot.id_at((second * 4096000)::bigint, substr(int8send(hashint8extended(n, 0)), 2)), to_timestamp(second)
  from (select n, (select surefoot.epoch(until) from public.plan)
                  - 3 * 86400 * (1 - n::float8 / (select jobs from public.plan)) as second
        from generate_series(first, last) n offset 0) numbered;
end;

-- Writes the rows that a worker would have left of these jobs.
create procedure public.add_history(first bigint, last bigint)
language sql set work_mem = '256MB' set jit = off as $$
  with piece as (select * from public.history(first, last)), jobs as (
    insert into surefoot.job (id, created_at, run_at, kind, queue, priority, payload)
    select id, at, at, 'noop', 'default', 0, ('{"data":' || n || '}')::json from piece
  ), outcomes as (
    insert into surefoot.outcome (id, token, started_at, finished_at, attempts, state, result)
    select id, 0, at + interval '10 ms', at + interval '90 ms', 1, 'succeeded', '0.125' from piece
  ), counted as (
    insert into surefoot.tally (jobs, state, kind, queue) select count(*), 'succeeded', 'noop', 'default' from piece
  )
  insert into surefoot.retention_queue (at, state, kind, ids)
  select max(at) + interval '90 ms', 'succeeded', 'noop', array_agg(id) from piece group by n / 16 order by n / 16;
$$;
