-- What a worker could claim. It scans the lanes, and decides for itself whose turn it is.

-- Every route that has ready jobs, with one lookup for each.
create or replace function ready_routes() returns table (route text)
language sql stable
begin atomic
  with recursive routes (route) as (
    (select route from ready order by route limit 1)
    union all
    select (select route from ready where route > r.route order by route limit 1) from routes r where route is not null
  )
  select route from routes where route is not null;
end;

-- The first job of each lane of a route, for the tenants from `lowest` up to, but without, `beyond`.
create or replace function lane_heads(of_route text, lowest text, beyond text)
returns table (tenant text, due float8, id uuid)
language sql stable
begin atomic
  with recursive heads as (
    (select tenant, due, id from ready
     where route = of_route collate "C" and not parked and tenant >= lowest collate "C" and tenant < beyond collate "C"
     order by tenant, due, id limit 1)
    union all
    select next.* from heads h, lateral (
      select tenant, due, id from ready
      where route = of_route collate "C" and not parked and tenant > h.tenant and tenant < beyond collate "C"
      order by tenant, due, id limit 1) next
  )
  select * from heads;
end;

-- The routes that a worker may serve, each with a page of its lanes. Tenants form a ring in the order of their digests,
-- and the page starts where `turns` says for that queue and priority. `jobs` is how many a lane can yield, and null if
-- many: for a task that takes batches, how many of those.
-- `horizon` is the last tenant of a page that is full. Later routes of that queue and priority stop there too, unless
-- the full one's jobs need a process of their own, for which they may have to wait.
create or replace function lanes_for(claimer bigint, turns jsonb, page integer, isolated_kinds jsonb)
returns table (route text, kind text, queue text, priority integer, suspicion integer,
               has_concurrency_limit boolean, has_rate boolean,
               tenants text[], dues float8[], ids text[], jobs bigint[], horizon text, opens_in float8,
               batch_size integer, batch_wait float8, to_park text[])
language plpgsql stable as $$
#variable_conflict use_variable
declare
  moment timestamptz := statement_timestamp();
  turn text;
  stops jsonb := '{}';  -- by queue and priority
  stop text;
  per_tenant boolean;
  shared_capacity bigint;
begin
  for route, kind, queue, priority, suspicion, has_concurrency_limit, has_rate, per_tenant, batch_size, batch_wait in
    select r.route, t.kind, q.name, coalesce(nullif(parts[3], '')::integer, t.priority),
           case parts[4] when 'prime' then 2 when 'alone' then 1 else 0 end, l.*, b.*
    from ready_routes() r, string_to_array(r.route collate "default", chr(31)) parts
    join task t on t.kind = any(array[parts[1]]),
    lateral (select coalesce(nullif(parts[2], ''), t.queue) as name) q,
    lateral (select count(x.concurrency) > 0, count(x.rate) > 0, bool_or(x.per_tenant)
             from task_limit x where x.kind = t.kind) l
    left join lateral batching(claimer, r.route) b on true
    where (select w.keyless_until < moment from worker_task w where w.worker_id = claimer and w.kind = t.kind)
      and (select coalesce(q.name = any(w.queues), true) from worker w where w.id = claimer)
      and (select true from pause p where p.queue = q.name) is null
  loop
    turn := coalesce(turns -> queue ->> priority::text, '');
    stop := coalesce(stops ->> (priority || ' ' || queue), turn);
    shared_capacity := null;
    opens_in := null;
    if has_concurrency_limit or has_rate then
      select min(r.jobs), max(r.opens_in) into shared_capacity, opens_in from capacity(kind, '', moment) r where not r.per_tenant;
    end if;
    with lanes as (
      select h.*, greatest(own.opens_in, filling.opens_in) as pause, least(
        shared_capacity, own.jobs, case when batch_size is not null then filling.batches else nullif(
        (select count(*) from (select from ready r where r.route = route collate "C" and not r.parked
           and r.tenant = h.tenant and (r.due, r.id) >= (h.due, h.id) order by r.due, r.id limit 8) first), 8) end) as free
      from (select * from lane_heads(route, turn, case when stop > turn collate "C" then stop else '~' end)
            union all select * from lane_heads(route, '', stop) where stop <= turn collate "C") h
      left join lateral (
        select min(r.jobs) as jobs, max(r.opens_in) as opens_in from capacity(kind, h.tenant, moment) r
        where per_tenant and r.per_tenant) own on true
      left join lateral (
        select * from batches_in(route, h.tenant, batch_size, batch_wait, moment)
        where batch_size is not null offset 0) filling on true
      where shared_capacity is distinct from 0
    ), counted as (
      -- Lanes that stay throttled where they are take no place on the page.
      select * from lanes where free is distinct from 0 or is_worth_parking(pause) limit page
    )
    select array_agg(c.tenant) filter (where is_open), array_agg(c.due) filter (where is_open),
           array_agg(c.id::text) filter (where is_open), array_agg(free) filter (where is_open),
           case when count(*) = page and bool_or(is_open) then (array_agg(c.tenant))[page] end,
           array_agg(c.tenant) filter (where not is_open),
           case when count(*) < page and (per_tenant or batch_size is not null)
                then coalesce(opens_in, (select min(pause) from lanes)) else opens_in end
    into tenants, dues, ids, jobs, horizon, to_park, opens_in
    from counted c, lateral (select free is distinct from 0 as is_open) o;
    if horizon is not null and suspicion = 0 and not isolated_kinds ? kind then
      stops := stops || jsonb_build_object(priority || ' ' || queue, horizon || '!');
    end if;
    return next;
  end loop;
end $$;

-- If there is nothing to claim, producers are asked to notify for the next `idle_for` seconds.
create or replace function scan(claimer bigint, turns jsonb, page integer, isolated_kinds jsonb, idle_for float8)
returns table (route text, kind text, queue text, priority integer, suspicion integer,
               has_concurrency_limit boolean, has_rate boolean,
               tenants text[], dues float8[], ids text[], jobs bigint[], horizon text, opens_in float8,
               batch_size integer, batch_wait float8)
language plpgsql as $$
declare
  idle boolean := true;
  to_park text[];
  budget integer := 200;  -- of lanes to park: each takes a lock
begin
  for route, kind, queue, priority, suspicion, has_concurrency_limit, has_rate,
      tenants, dues, ids, jobs, horizon, opens_in, batch_size, batch_wait, to_park in
    select * from lanes_for(claimer, turns, page, isolated_kinds)
  loop
    if to_park is not null and may_act() then
      if (select bool_or(park(route, tenant)) from unnest(to_park[:budget]) tenant where has_rate) or (
        select park_unfilled(route, to_park[1], 16 * cardinality(to_park), batch_size, batch_wait) where batch_size > 0)
      then
        opens_in := 0;  -- there may be others behind them
      end if;
      budget := budget - cardinality(to_park);
    end if;
    idle := idle and tenants is null;
    return next;
  end loop;
  if idle and idle_for > 0 then
    perform setval('idle_until', greatest(
      pg_sequence_last_value('idle_until'), ((epoch(clock_timestamp()) + idle_for) * 1000)::bigint));
  end if;
end $$;

-- Whether anything that this worker could run is due or running, as of one snapshot. A job that a rate holds back
-- for more than ten seconds does not count.
create or replace function has_work(claimer bigint) returns boolean
language plpgsql stable as $$
declare
  soon timestamptz := statement_timestamp() + interval '10 seconds';
begin
  return exists (
      select from lanes_for(claimer, '{}', 1, '[]') l
      where (l.opens_in > 10) is not true and (
        exists (select from ready r where r.route = l.route collate "C" and not r.parked)
        or exists (select from throttled t where t.route || '' = l.route collate "C"
                   and t.until <= soon - make_interval(secs => head_start() * l.has_rate::integer))))
    or exists (select from scheduled where run_at <= statement_timestamp())
    or exists (select from due_timers())
    or exists (
      select from running r join worker_task mine on mine.worker_id = claimer and mine.kind = any(array[r.kind])
      where (select coalesce(r.queue = any(queues), true) from worker where id = claimer));
end $$;

select allow('{worker}', 'scan', 'has_work');
