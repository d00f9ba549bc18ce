-- What a worker could claim. It surveys the lanes, and decides for itself whose turn it is.

-- The lanes that a worker may serve, with the first job of each. `jobs` is how many it can yield, and null
-- if many; `per_row` is how many its first rows hold on average.
create or replace function lanes_for(claimer bigint)
returns table (lane text, kind text, queue text, priority integer, tenant text, suspicion integer, due float8,
               id text, jobs bigint, per_row float8, limited boolean, opens_in float8)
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
             exists (select from worker_task w where w.worker_id = claimer and w.kind = t.kind
                     and w.keyless_until < statement_timestamp())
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
    suspicion := case parts[5] when 'prime' then 2 when 'alone' then 1 else 0 end;
    opens_in := null;
    select case when count(*) < 8 then sum(held) end, avg(held::float8) into jobs, per_row from (
      select cardinality(r.id || r.others) as held from ready r
      where r.lane = lanes_for.lane collate "C" and (r.due, r.id) >= (lanes_for.due, lanes_for.id::uuid)
      order by r.due, r.id limit 8) head;
    if limited then
      select least(lanes_for.jobs, min(r.jobs)), max(r.opens_in) into jobs, opens_in
      from room(kind, tenant, statement_timestamp()) r;
    end if;
    return next;
    passed := lane;
  end loop;
end $$;

-- If there is nothing to claim, producers are asked to notify for the next `idle_for` seconds.
create or replace function survey(claimer bigint, idle_for float8)
returns table (lane text, kind text, queue text, priority integer, tenant text, suspicion integer, due float8,
               id text, jobs bigint, per_row float8, limited boolean, opens_in float8)
language plpgsql as $$
declare
  idle boolean := true;
begin
  for lane, kind, queue, priority, tenant, suspicion, due, id, jobs, per_row, limited, opens_in in
    select * from lanes_for(claimer)
  loop
    idle := idle and jobs is not distinct from 0;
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
begin
  return exists (select from lanes_for(claimer) where (opens_in > 10) is not true)
    or exists (select from scheduled where run_at <= statement_timestamp())
    or exists (select from alarm where at <= statement_timestamp())
    or exists (
      select from running r
      join job j on j.id = any(array[r.id])
      join task t on t.kind = any(array[j.kind])
      join worker_task mine on mine.worker_id = claimer and mine.kind = any(array[j.kind])
      where (select coalesce(coalesce(j.queue, t.queue) = any(queues), true) from worker where id = claimer));
end $$;

select allow('{worker}', 'survey', 'has_work');
