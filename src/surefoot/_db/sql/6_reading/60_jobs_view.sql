-- The `jobs` view: every job as one row, for people, ORMs and other languages.

-- What a queued job waits for. 'turn' means nothing but a free slot.
create or replace function reason_for(of_job uuid, in_queue text) returns text
language plpgsql stable as $$
declare
  j record;
begin
  select kind, tenant, run_at, error_code into j from job where id = of_job;
  return case
    when j.run_at > clock_timestamp()
      then case when j.error_code in ('no_key', 'keys_unavailable') then 'key' else 'time' end
    when exists (select from pause where queue = in_queue) then 'pause'
    when (select (select true from holder_of(b.lock))
                 or b.id <> (select id from blocked where lock = b.lock order by run_at, id limit 1)
          from blocked b where b.id = of_job) then 'lock'
    when exists (select from capacity(j.kind, tenant_digest(j.tenant), clock_timestamp()) where jobs = 0) then 'limit'
    else (
      select case when count(*) = 0 then 'worker' when min(keyless_until) > clock_timestamp() then 'key'
                  when is_barred() then 'barrier' when count(batch_size) > 0 then 'batch' else 'turn' end
      from served_by(j.kind, in_queue))
  end;
end $$;

create or replace function wait_of(of_job uuid, steps text[]) returns text
language plpgsql stable as $$
begin
  return (select case call when 'wait_for' then 'signal' when 'gather' then 'children' when 'acquire' then 'limit'
                           else 'sleep' end
          from step where job_id = of_job and name = steps[1] limit 1);
end $$;

-- The latest report, unless the job has been retried since. A snooze or a wait goes on with the same work.
create or replace function progress_of(of_job uuid) returns json
language plpgsql stable as $$
begin
  return (
    select progress::json from event
    where job_id = of_job and (progress is not null or state = 'queued' and (error_code is not null or started_at is null))
    order by at desc limit 1);
end $$;

create or replace view jobs as
select
  j.id,
  j.kind,
  coalesce(j.queue, t.queue, 'default') as queue,
  coalesce(j.priority, t.priority, 0) as priority,
  j.tenant,
  j.key,
  j.lock,
  j.parent_id,
  coalesce(o.state::text,
           case when r.attempt is not null then 'running' when w.id is not null then 'waiting' else 'queued' end) as state,
  case when w.id is not null then wait_of(j.id, w.steps)
       when o.id is null and r.attempt is null then reason_for(j.id, coalesce(j.queue, t.queue, 'default')) end as reason,
  coalesce(o.attempts, r.attempt, j.attempts) as attempts,
  case when (select may_read_content()) then without_notes(j.payload) end as payload,
  without_notes(o.result) as result,
  case when o.state is distinct from 'succeeded' then j.error_code end as error_code,
  case when o.state is distinct from 'succeeded' and (select may_read_content()) then j.error end as error,
  progress_of(j.id) as progress,
  j.created_at,
  j.run_at,
  coalesce(r.started_at, o.started_at, j.started_at) as started_at,
  o.finished_at,
  (is_sealed(j.payload::text) or is_sealed(j.meta::text)) is true or t.encrypted is true as sealed,
  j.payload is null as erased,
  case when w.id is not null then waits_of(j.id, w.steps) end as waiting_for,
  case when (select may_read_content()) and j.payload is not null then coalesce(j.meta, '{}') end as meta,
  coalesce(j.revision, 0) as revision
from job j
left join outcome o on o.id = j.id
left join lateral (  -- not `run_of`, since a function here would need its caller's rights to the table
  select attempt, started_at from running where o.id is null and span @> id_rank(j.id) and j.id = any(ids)
  limit 1) r on true
left join waiting w on w.id = j.id
left join task t on t.kind = j.kind;

create or replace function insert_into_jobs() returns trigger
language plpgsql as $$
declare
  added uuid;
begin
  if num_nonnulls(new.id, new.parent_id, new.state, new.reason, new.attempts, new.result, new.error_code, new.error,
                  new.progress, new.created_at, new.started_at, new.finished_at, new.sealed, new.erased,
                  new.waiting_for, new.revision) > 0 then
    perform refuse(
      'an insert into surefoot.jobs may set only kind, payload, queue, priority, tenant, key, lock, run_at and meta');
  end if;
  added := enqueue(new.kind, new.payload, new.queue, new.tenant, new.key, new.lock, null, new.priority, new.run_at,
                   meta => new.meta::jsonb);
  select * into new from jobs where id = added;
  return new;
end $$;

create or replace trigger enqueue instead of insert on jobs for each row execute function insert_into_jobs();

select allow('{producer}', 'insert_into_jobs', 'reason_for', 'wait_of', 'progress_of', 'id_rank', 'is_sealed',
             'without_notes', 'noted_value');
