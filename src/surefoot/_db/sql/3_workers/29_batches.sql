-- Batches: jobs of one lane that one call of a task takes together.

-- The size and wait of a route's batches for this worker, or nulls. Jobs that have been at a broken batch or at crashes
-- have waited already, and a prime suspect must run alone to be blamed or cleared.
create or replace function batching(claimer bigint, of_route text) returns table (size integer, wait float8)
language sql stable
begin atomic
  select case when parts[4] = 'prime' then 1 else least(batch_size, parts[5]::integer) end,
         case when parts[4] = '' and parts[5] is null then batch_wait else 0 end
  from string_to_array(of_route collate "default", chr(31)) parts
  join worker_task on worker_id = claimer and kind = any(array[parts[1]]) where batch_size is not null;
end;

-- How many batches a lane can yield, with null for many. If none, the seconds until its oldest job has waited enough.
create or replace function batches_in(of_route text, of_tenant text, most integer, wait float8, moment timestamptz)
returns table (batches bigint, opens_in float8)
language sql stable
begin atomic
  select case when jobs = 2 * most then null when jobs >= most or rest <= 0 then 1 else 0 end,
         case when jobs < most and rest > 0 then rest end
  from (select count(*) as jobs, min(due) + wait - epoch(moment) as rest from (
          select due from ready where route = of_route collate "C" and parked and tenant = of_tenant collate "C"
          union all
          select due from ready where route = of_route collate "C" and not parked and tenant = of_tenant collate "C"
          limit 2 * most) first) counted;
end;

-- Park the lanes that have long to wait for their batch, among `lanes` of them from this tenant on. Any number can turn
-- up at once, so it goes beyond the scan's page. A job that comes later is not parked, so a scan sees the lane fill.
create or replace function park_unfilled(of_route text, first_tenant text, lanes integer, most integer, wait float8)
returns boolean
language plpgsql as $$
declare
  moment timestamptz := clock_timestamp();
begin
  if not pg_try_advisory_xact_lock(hashtextextended(of_route, 0)) then
    return false;
  end if;
  with unfilled as materialized (
    select h.tenant, b.opens_in from (select tenant from lane_heads(of_route, first_tenant, '~') limit lanes) h,
                                     batches_in(of_route, h.tenant, most, wait, moment) b
    where is_worth_parking(b.opens_in) and (  -- `unpark` may be busy with a lane whose time has come
      select until <= moment from throttled t where (t.route, t.tenant) = (of_route, h.tenant)) is not true
  ), set_aside as (
    update ready set parked = true where ctid = any(array(
      select r.ctid from unfilled u, lateral (
        select ctid from ready where route = of_route collate "C" and not parked and tenant = u.tenant collate "C"
        for update skip locked) r))
  )
  insert into throttled (route, tenant, until)
  select of_route, tenant, moment + make_interval(secs => opens_in) from unfilled
  on conflict (route, tenant) do update set until = excluded.until;
  return found;
end $$;

-- Lock the batches that a pick's lane has due: those that are full, and one more if its oldest job has waited enough.
-- Only the first may go beyond `budget` bytes, and it is cut short at 64 MiB.
create or replace function offer_batches(p pick, place integer, budget bigint) returns offer
language plpgsql as $$
declare
  o offer;
  most bigint := p.depth::bigint * p.batch_size;
  kept integer;
  whole integer;
  within_budget integer;
begin
  with set_aside as (
    select ctid, id, due, size from ready
    where route = p.route collate "C" and parked and tenant = p.tenant collate "C"
      and (expires_at is null or expires_at > statement_timestamp())
    order by due, id limit most for update skip locked
  ), in_line as (
    select ctid, id, due, size from ready
    where route = p.route collate "C" and not parked and tenant = p.tenant collate "C" and (due, id) >= (p.due, p.id)
      and (expires_at is null or expires_at > statement_timestamp())
    order by due, id limit most for update skip locked
  )
  select place, place, count(*), array_agg(ctid), array_agg(id), array_agg(due),
         count(*) filter (where before < 64 * 1024 * 1024), count(*) filter (where before < budget)
  into o.pick, o.leader, o.found, o.places, o.ids, o.dues, kept, within_budget
  from (select *, sum(size) over (order by due, id rows unbounded preceding) - size as before
        from (table set_aside union all table in_line) locked order by due, id limit most) weighed;

  whole := o.found - o.found % p.batch_size;
  if within_budget < o.found then
    kept := least(kept, greatest(within_budget - within_budget % p.batch_size, p.batch_size));
  end if;
  if kept > whole and o.dues[whole + 1] + p.batch_wait > epoch(clock_timestamp()) then
    kept := whole;
  end if;
  o.places := o.places[:kept];
  o.ids := o.ids[:kept];
  o.dues := o.dues[:kept];
  return o;
end $$;

-- Before the end of a broken batch is stored: from now on its jobs run in smaller ones, on a route of their own.
create or replace function limit_batches(ids uuid[], tokens bigint[], limits integer[]) returns void
language plpgsql as $$
#variable_conflict use_variable
begin
  perform lock_jobs(ids);
  update job j set batch_limit = u.most from unnest(ids, tokens, limits) u (id, token, most)
  where j.id = any(array[u.id]) and exists (select from running r where r.token = u.token and u.id = any(r.ids));
end $$;

select allow('{worker}', 'limit_batches');
