-- Limits are applied at the claim. A rate counts claims, and takes back those that turn out not to have started.

create or replace function bucket_of(rule task_limit, tenant text) returns uuid
language sql stable
return digest(rule.name, case when rule.per_tenant then tenant end);

-- `start_count` holds a running total of what a bucket has let through: starts, and the costs of `acquire`.
create or replace function counted_ever(of_bucket uuid) returns numeric
language plpgsql stable as $$
begin
  return coalesce((select after from start_count where bucket = of_bucket order by at desc limit 1), 0);
end $$;

create or replace function counted_since(of_bucket uuid, since timestamptz) returns numeric
language plpgsql stable as $$
begin
  return coalesce((
    select counted_ever(of_bucket) - before from start_count where bucket = of_bucket and at > since order by at limit 1), 0);
end $$;

-- Add to a locked bucket, and forget what has left its window: this one, and the one that it was counted under.
create or replace function count_in(of_bucket uuid, its_period interval, amount numeric) returns void
language plpgsql as $$
declare
  moment timestamptz := clock_timestamp();
  total numeric := counted_ever(of_bucket);
begin
  insert into start_count (bucket, at, before, after, period) values (of_bucket, moment, total, total + amount, its_period);
  delete from start_count where bucket = of_bucket and at < (
    select at from start_count where bucket = of_bucket and at >= moment - greatest(period, its_period) order by at limit 1);
end $$;

-- Take starts of one claim out of a locked bucket. Once they have left the window, their row may be gone.
create or replace function uncount_starts(of_bucket uuid, its_period interval, claimed_at timestamptz, starts bigint)
returns void
language plpgsql as $$
declare
  counted_at timestamptz := (select at from start_count where bucket = of_bucket and at >= claimed_at order by at limit 1);
begin
  update start_count set before = before - starts * (at > counted_at)::integer, after = after - starts
  where bucket = of_bucket and at >= counted_at and claimed_at > clock_timestamp() - its_period;
end $$;

-- Give the rate back for locked jobs that are handed back, while their runs are still on record. A batch stays counted,
-- since some of its other jobs may have run.
create or replace function refund_unstarted(reports report[]) returns void
language plpgsql as $$
declare
  owed record;
begin
  for owed in
    select p.bucket, l.name, l.period, l.per_tenant, r.started_at, min(j.tenant) as tenant, count(distinct j.id) as starts
    from unnest(reports) u
    join permit p on p.token = any(array[u.token]) and not p.is_batch
    join running r on r.token = any(array[u.token]) and u.id = any(r.ids)
    join job j on j.id = any(array[u.id])
    join task_limit l on l.kind = any(array[j.kind]) and l.rate is not null and bucket_of(l, tenant_digest(j.tenant)) = p.bucket
    where u.ending = 'unstarted' group by 1, 2, 3, 4, 5 order by 1
  loop
    perform pg_advisory_xact_lock(uuid_hash_extended(owed.bucket, 0));
    perform uncount_starts(owed.bucket, owed.period, owed.started_at, owed.starts);
    perform review_lines(array(select bucket from limit_line where bucket = owed.bucket));
    if owed.per_tenant then
      update throttled set until = clock_timestamp() where ctid = any(array(
        select ctid from throttled
        where tenant = tenant_digest(owed.tenant) collate "C"
          and kind_of(route) = any(array(select kind from task_limit where name = owed.name))
        for update skip locked));
      perform wake('due');
    end if;
  end loop;
end $$;

-- For each limit on a kind: how many more jobs of this tenant it lets start, how many its rate alone does, and if that
-- lets none, in how many seconds it will. A rate of N per period allows N starts in any window of that length.
--
-- It goes by the caller's snapshot and moment. Room that came free during a scan would otherwise show in the later
-- lanes only, and go to them out of turn.
create or replace function capacity(of_kind text, of_tenant text, moment timestamptz)
returns table (per_tenant boolean, bucket uuid, jobs bigint, starts bigint, opens_in float8)
language plpgsql stable as $$
declare
  rule task_limit;
  room numeric;
begin
  for rule in select * from task_limit where kind = of_kind loop
    per_tenant := rule.per_tenant;
    bucket := bucket_of(rule, of_tenant);
    jobs := null;
    starts := null;
    opens_in := null;
    if rule.concurrency is not null then
      jobs := rule.concurrency - (
        select coalesce(sum((
          select case when p.is_batch then 1 else cardinality(ids) end from running r where r.token = p.token)), 0)
        from permit p where p.bucket = capacity.bucket);
    end if;
    if rule.rate is not null then
      room := rule.rate - counted_since(bucket, moment - rule.period);
      if room < 1 then
        opens_in := date_part('epoch', rule.period - (moment - (
          select s.at from start_count s where s.bucket = capacity.bucket and s.at > (select moment - rule.period)
          order by s.at limit 1)));
      elsif exists (select from limit_line l where l.bucket = capacity.bucket) then
        room := starts_beside_line(bucket, of_kind, room);
        opens_in := case when room < 1 then 0.25 end;
      end if;
      starts := greatest(floor(room), 0);
      jobs := least(jobs, starts);
    end if;
    jobs := greatest(jobs, 0);
    return next;
  end loop;
end $$;

-- Cut each pick down to what its limits allow, and hold those limits until the claim commits. A bucket that another
-- claim holds counts as full: nobody waits. Each is looked at once, so room that comes free meanwhile does not go to a
-- later pick, out of turn.
create or replace function within_limits(picks pick[]) returns pick[]
language plpgsql as $$
declare
  allowed pick[] := '{}';
  free jsonb := '{}';  -- by bucket
  p pick;
  bucket text;
begin
  foreach p in array picks loop
    if p.limited then
      p.buckets := array(select bucket_of(l, p.tenant) from task_limit l where kind = kind_of(p.route));
      if free ?& p.buckets::text[] then
        null;
      elsif (select bool_and(pg_try_advisory_xact_lock(uuid_hash_extended(b, 0))) from unnest(p.buckets) b) then
        free := (select jsonb_object_agg(r.bucket, jobs) from capacity(kind_of(p.route), p.tenant, clock_timestamp()) r)
          || free;
      end if;
      foreach bucket in array p.buckets::text[] loop
        p.depth := least(p.depth, coalesce((free ->> bucket)::bigint, 0));
      end loop;
      foreach bucket in array p.buckets::text[] loop
        free := free || jsonb_build_object(bucket, coalesce((free ->> bucket)::bigint - p.depth, 0));
      end loop;
    end if;
    allowed := allowed || p;
  end loop;
  return allowed;
end $$;

-- Add a claim to the running totals of a lane's rates.
create or replace function count_starts(of_route text, of_tenant text, started integer) returns void
language plpgsql as $$
declare
  rated record;
begin
  for rated in
    select bucket_of(l, of_tenant) as bucket, period, per_tenant
    from task_limit l where kind = kind_of(of_route) and rate is not null
  loop
    perform count_in(rated.bucket, rated.period, started);
    if rated.per_tenant then
      perform park(of_route, of_tenant);
    end if;
  end loop;
end $$;

-- A scan steps over a route in one lookup, but over throttled tenants one at a time. Those at a concurrency limit are
-- no more than the jobs that run. Those at a rate can be any number, so unless it opens soon their jobs are parked.
create or replace function is_worth_parking(opens_in float8) returns boolean
language sql immutable
return opens_in > 2;

-- Parked jobs come back this many seconds before their rate opens. Otherwise newer ones would take the room.
create or replace function head_start() returns float8
language sql immutable
return 1.5;

create or replace function park(of_route text, of_tenant text) returns boolean
language plpgsql as $$
declare
  moment timestamptz := clock_timestamp();
  pause float8 := (select max(opens_in) from capacity(kind_of(of_route), of_tenant, moment) where per_tenant);
begin
  if is_worth_parking(pause) and pg_try_advisory_xact_lock(hashtextextended(of_route || of_tenant, 0)) then
    update ready set parked = true where ctid = any(array(
      select ctid from ready where route = of_route collate "C" and not parked and tenant = of_tenant collate "C"
      order by due, id limit 1000 for update skip locked));
    insert into throttled (route, tenant, until)
    select of_route, of_tenant, moment + make_interval(secs => pause - head_start()) where found
    on conflict (route, tenant) do update set until = excluded.until;
  end if;
  return found;
end $$;

-- Bring back as many jobs of each throttled lane as can start soon, so that a long one is not moved again and again.
create or replace function unpark(moment timestamptz) returns boolean
language plpgsql as $$
declare
  lane throttled;
  free bigint;
  pause float8;
  moved bigint;
  budget integer := 5000;
begin
  for lane in select * from throttled where until <= moment order by until limit 200 loop
    continue when not pg_try_advisory_xact_lock(hashtextextended(lane.route || lane.tenant, 0));
    select least(min(starts), budget), max(opens_in) into free, pause
    from capacity(kind_of(lane.route), lane.tenant, clock_timestamp() + make_interval(secs => head_start()))
    where per_tenant;
    update ready set parked = false where ctid = any(array(
      select ctid from ready where route = lane.route and parked and tenant = lane.tenant
      order by due, id limit free for update skip locked));
    get diagnostics moved = row_count;
    budget := budget - moved;
    if exists (select from ready where route = lane.route and parked and tenant = lane.tenant) then
      update throttled set until = clock_timestamp() + make_interval(secs => coalesce(pause, sign(budget)))
      where (route, tenant) = (lane.route, lane.tenant);
    else
      -- Not if `park_unfilled` has just put it off.
      delete from throttled where (route, tenant) = (lane.route, lane.tenant) and until - lane.until = '0';
    end if;
    exit when budget <= 0;
  end loop;
  if budget < 5000 then
    perform wake('ready');
  end if;
  return budget < 5000;
end $$;
