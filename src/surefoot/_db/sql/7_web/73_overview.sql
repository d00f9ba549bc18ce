-- What the dashboard sums up. Of the succeeded jobs, it reads only a sample.

-- How many of the stored jobs got their present outcome when, from an instant in the last 24 hours on. Cancelled ones
-- are left out. A success is final unless the job is deleted, and any other outcome may have been taken back.
create or replace function endings(since timestamptz)
returns table (at timestamptz, kind text, succeeded bigint, unsuccessful bigint)
language sql stable
begin atomic
  select at, kind,
         case when state <> 'succeeded' then 0 when deleted then -cardinality(ids) else cardinality(ids) end,
         case when state = 'succeeded' then 0 else (
           select count(*) from outcome o where o.id = any(e.ids) and o.finished_at = e.at) end
  from retention_queue e where at >= since and state <> 'cancelled' and (deleted or not again);
end;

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
    select greatest(sum(e.succeeded), 0)::bigint, coalesce(sum(e.unsuccessful), 0)::bigint
    from endings(p.start) e where e.at < p.start + period) e;
end $$;

create or replace function ended_within(seconds integer) returns bigint
language plpgsql stable as $$
begin
  return (select greatest(sum(succeeded + unsuccessful), 0) from endings(now() - make_interval(secs => seconds)));
end $$;

-- The seconds for which the last runs of these `endings` waited, and took: of every `stride`th job of a kind.
create or replace function sampled_times(of_kind text, since timestamptz, stride integer)
returns table (waited float8, took float8)
language sql stable
begin atomic
  select greatest(epoch(o.started_at) - epoch((select run_at from job where id = o.id)), 0),
         epoch(o.finished_at) - epoch(o.started_at)
  from (
    select at, ids[generate_series(first, cardinality(ids), stride)] as id
    from retention_queue, lateral (select 1 + (uuid_hash(ids[1]) & 2147483647) % stride as first) chosen
    where kind = of_kind and state = any('{succeeded,failed,uncertain}') and erased = any('{f,t}') and at >= since
      and not again and first <= cardinality(ids)) e
  join outcome o on o.id = any(array[e.id]) and o.finished_at = e.at and o.started_at is not null;
end;

-- For each kind that is published or has `endings` in so many seconds: those, and the median and 95th percentile of
-- the times of all its jobs, or of at least about `sample` of them.
create or replace function task_figures(seconds integer, sample integer)
returns table (kind text, succeeded bigint, unsuccessful bigint, waited float8[], took float8[])
language plpgsql stable as $$
#variable_conflict use_column
declare
  since timestamptz := now() - make_interval(secs => seconds);
begin
  return query
  select k.*, t.* from (
    select kind, greatest(sum(succeeded), 0)::bigint as succeeded, sum(unsuccessful)::bigint as unsuccessful
    from (select kind, succeeded, unsuccessful from endings(since) union all select kind, 0, 0 from task) e
    group by kind) k,
  lateral (
    select percentile_disc('{0.5,0.95}'::float8[]) within group (order by waited),
           percentile_disc('{0.5,0.95}'::float8[]) within group (order by took)
    from sampled_times(k.kind, since, greatest((k.succeeded + k.unsuccessful) / sample, 1)::integer)) t
  order by k.kind;
end $$;

-- The jobs that wait for a person, grouped by what went wrong.
create or replace function troubles()
returns table (state text, kind text, code text, jobs bigint, first_at timestamptz, last_at timestamptz,
               newest text[], can_retry boolean, can_delete boolean)
language plpgsql stable as $$
begin
  return query
  select o.state::text, j.kind, coalesce(j.error_code, ''), count(*), min(o.finished_at), max(o.finished_at),
         (array_agg(o.id order by o.id desc))[1:3]::text[], bool_or(j.payload is not null), bool_or(j.parent_id is null)
  from outcome o join job j on j.id = any(array[o.id])
  where o.state in ('failed', 'uncertain') and o.state <> 'succeeded'
  group by o.state, j.kind, 3 order by o.state desc, 5 desc, 2, 3;  -- a group keeps its place while it grows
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

select allow('{admin}', 'throughput', 'ended_within', 'task_figures', 'troubles', 'list_limits');
