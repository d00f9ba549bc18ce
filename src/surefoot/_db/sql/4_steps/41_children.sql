-- Fan-out and fan-in.

create or replace function spawn(parent uuid, step_name text, batches batch[]) returns void
language plpgsql as $$
declare
  clash text;
begin
  with recursive line as (
    select parent_id, lock from job where id = parent
    union all
    select j.parent_id, j.lock from line l join job j on j.id = any(array[l.parent_id])
  )
  select b.kind into clash from unnest(batches) b where b.lock = any(array(select lock from line)) limit 1;
  if found then
    perform refuse('a child of kind %s names a lock that its ancestor holds, so it could never run: use another lock',
                   clash);
  end if;
  insert into child (parent_id, step, position, id)
  select parent, step_name, position, id from unnest(add_jobs(batches, parent)) with ordinality c (id, position);
  if (select restored from job where id = parent) then
    update job set restored = true
    where id = any(array(select id from child where parent_id = parent and step = step_name));
  end if;
end $$;

-- Enqueue the children unless an earlier run has, and say where they stand: 'open', 'done', or 'failed' with the
-- first that did not succeed. If `tolerant`, that is 'done' too, with all of those.
-- Null if the run must stop. Given no position at which to end, it only begins.
create or replace function gather(
  parent uuid, run_token bigint, step_name text, options json, payloads text, tolerant boolean, its_place step_place,
  out state text, out value text)
language plpgsql as $$
declare
  s step;
begin
  perform lock_jobs(array[parent]);  -- a cancel either sees these children, or is seen here
  if not may_go_on(parent, run_token) then
    return;
  end if;
  insert into step (job_id, name, turn, call, state, started_at)
  values (parent, step_name, 0, 'gather', 'open', clock_timestamp()) on conflict do nothing;
  if found then
    perform spawn(parent, step_name, checked_batches(array(select b from read_batches(options, payloads) b)));
  end if;

  select * into s from step where job_id = parent and name = step_name and turn = 0;
  if s.state <> 'open' or its_place.position is null then
    select * into state, value from ending_of(s);
    return;
  end if;
  if s.wake_at <= clock_timestamp() and (children_ended_at(s) <= s.wake_at) is not true then
    s.state := 'failed';
  elsif children_have_ended(parent, step_name) then
    -- Look again, in one snapshot: a failed child may have been retried just now.
    select case when bool_or(ended is null or ended = 'uncertain') then 'open'
                when bool_or(ended <> 'succeeded') and not tolerant then 'failed' else 'done' end,
           json_agg(json_build_object('index', position - 1, 'id', id, 'state', ended,
                                      'code', (select error_code from job j where j.id = c.id))
                    order by position) filter (where ended <> 'succeeded')
    into s.state, s.value
    from (select id, position, (select o.state from outcome o where o.id = child.id) as ended
          from child where parent_id = parent and step = step_name offset 0) c;
    s.value := case s.state when 'failed' then s.value -> 0 when 'done' then s.value end;
  end if;
  update step set state = s.state, value = s.value, finished_at = clock_timestamp(),
                  position = its_place.position, depth = its_place.depth, elapsed = its_place.elapsed
  where job_id = parent and name = step_name and turn = 0 and s.state <> 'open';
  select * into state, value from ending_of(s);
end $$;

create or replace function child_results(parent uuid, step_name text)
returns table (kind text, result text, sealed boolean, erased boolean)
language plpgsql as $$
begin
  return query
  select j.kind, coalesce(o.result::text, 'null'), case when is_sealed(o.result::text) then seals(j.id) else false end,
         j.payload is null
  from child c
  join job j on j.id = any(array[c.id])
  left join outcome o on o.id = any(array[c.id])
  where c.parent_id = parent and c.step = step_name order by c.position;
end $$;

-- The children of a `gather` that was forgotten stay in the family, under a name that no step can have.
create or replace function children_of(parents uuid[]) returns uuid[]
language plpgsql as $$
begin
  return array(select id from child where parent_id = any(parents) and step not like E'\n%');
end $$;

create or replace function list_children(parent uuid) returns text[]
language plpgsql stable as $$
begin
  return array(
    select id::text from child c where parent_id = parent and step not like E'\n%'
    order by (select first.id from child first where first.parent_id = parent and first.step = c.step
              order by first.position limit 1), position);
end $$;

select allow('{worker}', 'gather', 'child_results'), allow('{producer}', 'list_children');
