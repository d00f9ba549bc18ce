-- What metrics and `surefoot doctor` read. Nothing here reads a job.

-- How many workers hold a lease, and the queues that code names, as against those that producers make up.
create or replace function fleet(out workers bigint, out declared_queues text[])
language plpgsql stable as $$
begin
  workers := (select count(*) from worker w where holds_lease(w));
  declared_queues := array(select queue from task union select unnest(queues) from worker);
end $$;

-- Each published task in its own queue, and the first thousand pairs of a kind and a queue that have jobs due.
create or replace function routes()
returns table (kind text, queue text, published boolean, encrypted boolean, has_due boolean, served boolean,
               keyless boolean)
language plpgsql stable as $$
#variable_conflict use_column
begin
  return query
  with named (kind, queue, has_due) as (
    (select kind_of(route), own_queue_of(route), true from ready_routes() limit 1000)
    union all
    select kind, null, false from task
  ), routed as (
    select n.kind, coalesce(n.queue, t.queue, 'default') as queue, t.kind is not null as published,
           coalesce(t.encrypted, false) as encrypted, bool_or(n.has_due) as has_due
    from named n left join task t on t.kind = any(array[n.kind]) group by 1, 2, 3, 4
  )
  select r.*, s.keyless is not null, s.keyless is true
  from routed r,
       lateral (select bool_and(keyless_until > clock_timestamp()) as keyless from served_by(r.kind, r.queue)) s
  order by 1, 2;
end $$;

-- Whether any worker holds a lease, and for each queue the kinds that have jobs due and no such worker. It is a part
-- of `routes` that is quick enough for every page of the dashboard.
create or replace function shortages(out has_workers boolean, out unserved jsonb)
language plpgsql stable as $$
begin
  has_workers := exists (select from worker w where holds_lease(w));
  select coalesce(jsonb_object_agg(queue, kinds), '{}') into unserved from (
    select queue, array_agg(distinct kind) as kinds
    from (select kind_of(route) as kind, queue_for(kind_of(route), own_queue_of(route)) as queue
          from ready_routes() limit 1000) due
    where (select true from served_by(kind, queue) limit 1) is null group by queue) queues;
end $$;

select allow('{worker}', 'fleet'), allow('{producer}', 'routes'), allow('{admin}', 'shortages');
