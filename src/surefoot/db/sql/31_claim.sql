-- A worker surveys the lanes, decides whose turn it is, and claims from a cursor in each chosen lane.

-- The lanes that a worker may serve, with the first job of each. `jobs` is how many it can yield; null means many.
create or replace function lanes_for(claimer bigint)
returns table (lane text, kind text, queue text, priority integer, tenant text, alone boolean, due float8, id text,
               jobs bigint, limited boolean, opens_in float8)
language plpgsql stable as $$
declare
  passed text := '';
  route text;
  parts text[];
  served boolean;
  task_priority integer;
begin
  loop
    select r.lane, r.due, r.id into lane, due, id from ready r
    where r.lane > passed collate "C" order by r.lane, r.due, r.id limit 1;
    exit when not found;
    parts := string_to_array(lane, chr(31));

    if route is distinct from parts[1] || chr(31) || parts[2] then
      route := parts[1] || chr(31) || parts[2];
      kind := parts[1];
      select q.name, t.priority, exists (select from task_limit l where l.kind = t.kind),
             exists (select from worker_task w where w.worker_id = claimer and w.kind = t.kind)
             and (select coalesce(q.name = any(w.queues), true) from worker w where w.id = claimer)
             and not exists (select from pause p where p.queue = any(array[q.name]))
      into queue, task_priority, limited, served
      from task t, lateral (select coalesce(nullif(parts[2], ''), t.queue) as name) q where t.kind = parts[1];
    end if;
    if served is not true then
      passed := route || chr(32);
      continue;
    end if;

    priority := coalesce(nullif(parts[3], '')::integer, task_priority);
    tenant := parts[4];
    alone := parts[5] <> '';
    opens_in := null;
    select nullif(count(*), 8) into jobs from (
      select from ready r where r.lane = lanes_for.lane collate "C" and (r.due, r.id) >= (lanes_for.due, lanes_for.id::uuid)
      order by r.due, r.id limit 8) head;
    if limited then
      select least(lanes_for.jobs, min(r.jobs)), max(r.opens_in) into jobs, opens_in from room(kind, tenant) r;
    end if;
    return next;
    passed := lane;
  end loop;
end $$;

-- If there is nothing to claim, producers are asked to notify for the next `idle_for` seconds.
create or replace function survey(claimer bigint, idle_for float8)
returns table (lane text, kind text, queue text, priority integer, tenant text, alone boolean, due float8, id text,
               jobs bigint, limited boolean, opens_in float8)
language plpgsql as $$
declare
  idle boolean := true;
begin
  for lane, kind, queue, priority, tenant, alone, due, id, jobs, limited, opens_in in select * from lanes_for(claimer) loop
    idle := idle and jobs is not distinct from 0;
    return next;
  end loop;
  if idle and idle_for > 0 then
    perform setval('idle_until', greatest(
      pg_sequence_last_value('idle_until'), ((epoch(clock_timestamp()) + idle_for) * 1000)::bigint));
  end if;
end $$;

-- Whatever the database's default: a forgotten claim or marker would let code run twice.
create or replace function commit_durably() returns text
language sql
return case when current_setting('synchronous_commit') = 'off' then set_config('synchronous_commit', 'on', true) end;

-- Lease jobs to a worker, in the order in which it should start them: by tier, then each merge in turn.
-- Stops once their payloads reach `budget` bytes.
create or replace function claim(claimer bigint, wanted json, budget bigint)
returns table (pick integer, id text, token bigint, attempt integer, due float8, waited float8, tenant text, payload text)
language plpgsql as $$
#variable_conflict use_column
declare
  picks pick[] := array(select p from json_populate_recordset(null::pick, wanted) p);
  limited boolean := exists (select from unnest(picks) p where p.limited);
begin
  -- The lock keeps a rescue from overlooking this claim.
  perform commit_durably() from worker where id = claimer and not lost for key share;
  if not found then
    return;
  end if;
  if limited then
    picks := within_limits(picks);
  end if;

  return query
  with stamp as materialized (
    select nextval('token') as token, clock_timestamp() as moment  -- after the snapshot, so both only rise for a job
  ), offered as (
    select p.ordinality::integer as pick, p.tier, p.merge, p.share, p.buckets, r.place, r.due, r.id, r.size,
           row_number() over (partition by p.merge order by r.due, r.id) as turn
    from unnest(picks) with ordinality p
    cross join lateral (
      select ctid as place, due, id, size from ready
      where lane = p.lane collate "C" and (due, id) >= (p.due, p.id)
        and (expires_at is null or expires_at > statement_timestamp())
      order by due, id limit p.depth for update skip locked) r
    where not exists (select from pause where queue = any(array[p.queue]))
  ), chosen as materialized (
    select o.pick, o.buckets, o.place, o.due, o.id, j.*
    from (select *, sum(size) over (order by tier, turn, merge rows unbounded preceding) - size as bytes_ahead
          from offered where turn <= share) o
    cross join lateral (
      select attempts + 1 as attempt, tenant, payload, lock is null and parent_id is null as plain
      from job where id = o.id offset 0) j
    where o.bytes_ahead < budget
  ), taken as (
    delete from ready where ctid = any(array(select place from chosen))
  ), leased as (
    insert into running (id, token, worker_id, started_at, attempt, plain)
    select id, (select token from stamp), claimer, (select moment from stamp), attempt, plain and buckets is null
    from chosen
  ), permitted as (
    insert into permit (bucket, job_id, token)
    select unnest(buckets), id, (select token from stamp) from chosen where buckets is not null
  )
  select pick, id::text, (select token from stamp), attempt, due, (select epoch(moment) from stamp) - due,
         tenant, payload::text
  from chosen;

  if found and limited then
    perform count_starts(picks, currval('token'));
  end if;
end $$;

-- Whether anything that this worker could run is due or running, as of one snapshot.
create or replace function has_work(claimer bigint) returns boolean
language plpgsql stable as $$
begin
  return exists (select from lanes_for(claimer))
    or exists (select from scheduled where run_at <= statement_timestamp())
    or exists (select from alarm where at <= statement_timestamp())
    or exists (
      select from running r
      join job j on j.id = any(array[r.id])
      join task t on t.kind = any(array[j.kind])
      join worker_task mine on mine.worker_id = claimer and mine.kind = any(array[j.kind])
      where (select coalesce(coalesce(j.queue, t.queue) = any(queues), true) from worker where id = claimer));
end $$;
