-- What the dashboard sums up. None of it reads a succeeded job.

-- Jobs that ended in each of the last `count` periods, of which the last is still under way.
create or replace function throughput(seconds integer, count integer)
returns table (start timestamptz, succeeded bigint, unsuccessful bigint)
language plpgsql stable as $$
declare
  period interval := make_interval(secs => seconds);
  latest timestamptz := date_bin(period, clock_timestamp(), 'epoch');
begin
  return query
  select p.start, e.* from generate_series(latest - (count - 1) * period, latest, period) p (start), lateral (
    select coalesce(sum(cardinality(ids)) filter (where state = 'succeeded'), 0),
           coalesce(sum(cardinality(ids)) filter (where state in ('failed', 'uncertain')), 0)
    from retention_queue where at >= p.start and at < p.start + period and not again) e;
end $$;

-- The jobs that wait for a person, grouped by what went wrong.
create or replace function troubles()
returns table (state text, kind text, code text, jobs bigint, first_at timestamptz, last_at timestamptz,
               newest text[])
language plpgsql stable as $$
begin
  return query
  select o.state::text, j.kind, coalesce(j.error_code, ''), count(*), min(o.finished_at), max(o.finished_at),
         (array_agg(o.id order by o.id desc))[1:3]::text[]
  from outcome o join job j on j.id = any(array[o.id])
  where o.state in ('failed', 'uncertain') and o.state <> 'succeeded'
  group by o.state, j.kind, 3 order by o.state desc, 6 desc;
end $$;

create or replace function list_limits()
returns table (name text, kinds text[], concurrency integer, rate integer, period float8, per_tenant boolean,
               running bigint)
language plpgsql stable as $$
begin
  return query
  select l.name, array_agg(l.kind order by l.kind), max(l.concurrency), max(l.rate),
         date_part('epoch', max(l.period)), bool_or(l.per_tenant),
         (select coalesce(sum(cardinality(r.ids)), 0) from running r where r.kind = any(array_agg(l.kind)))
  from task_limit l group by l.name order by l.name;
end $$;

-- By the id that `list_workers` gives: how many jobs each worker holds, and whether its lease has run out.
create or replace function worker_loads() returns table (id text, jobs bigint, is_silent boolean)
language plpgsql stable as $$
begin
  return query
  select lpad(to_hex(w.id), 16, '0'),
         (select coalesce(sum(cardinality(r.ids)), 0) from running r where r.worker_id = w.id),
         not holds_lease(w)
  from worker w;
end $$;

select allow('{admin}', 'throughput', 'troubles', 'list_limits', 'worker_loads');
