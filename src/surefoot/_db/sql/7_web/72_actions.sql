-- Changing jobs in somebody's name: the change and its record commit together.

-- The batches of one bulk action share an id. Records are kept for a year.
create or replace function record_action(of_action uuid, who text, what text, ids uuid[], of_queue text) returns void
language plpgsql as $$
begin
  if ids = '{}' and of_queue is null then
    return;
  end if;
  insert into action as a (id, at, actor, verb, queue, jobs)
  values (of_action, clock_timestamp(), who, what, of_queue, cardinality(ids))
  on conflict (id) do update set jobs = a.jobs + excluded.jobs;
  insert into action_job select of_action, unnest(ids) on conflict do nothing;
  with old as (
    delete from action where id = any(array(
      select id from action where at < now() - interval '1 year' order by at limit 2 for update skip locked))
    returning id
  )
  delete from action_job where action_id = any(array(select id from old));
end $$;

create or replace function cancel_as(of_action uuid, who text, ids uuid[]) returns uuid[]
language plpgsql as $$
declare
  accepted uuid[] := cancel(ids);
begin
  perform record_action(of_action, who, 'cancel', accepted, null);
  return accepted;
end $$;

create or replace function change_as(of_action uuid, who text, ids uuid[], what text, result text, from_step text)
returns uuid[]
language plpgsql as $$
declare
  accepted uuid[];
begin
  case what
    when 'retry', 'force' then accepted := retry_from(ids, what = 'force', from_step);
    when 'succeeded', 'failed' then accepted := resolve(ids, what = 'succeeded', result);
    when 'delete' then accepted := delete(ids);
  end case;
  perform record_action(of_action, who, what, accepted, null);
  return accepted;
end $$;

create or replace function set_paused_as(of_action uuid, who text, queue_name text, paused boolean) returns boolean
language plpgsql as $$
begin
  if not set_paused(queue_name, paused) then
    return false;
  end if;
  perform record_action(of_action, who, case when paused then 'pause' else 'resume' end, '{}', queue_name);
  return true;
end $$;

-- Newest first: those on one job, or else all before an instant. `job_id` is one of an action's jobs.
create or replace function list_actions(of_job uuid, before timestamptz, count integer)
returns table (at timestamptz, actor text, verb text, queue text, jobs bigint, job_id text)
language plpgsql stable as $$
begin
  if of_job is null then
    return query
    select a.at, a.actor, a.verb, a.queue, a.jobs,
           (select j.job_id::text from action_job j where j.action_id = a.id order by j.job_id limit 1)
    from action a where a.at < coalesce(before, 'infinity') order by a.at desc limit count;
  else
    return query
    select a.at, a.actor, a.verb, a.queue, a.jobs, of_job::text
    from action_job j join action a on a.id = any(array[j.action_id])
    where j.job_id = of_job order by a.at desc limit count;
  end if;
end $$;

select allow('{producer}', 'cancel_as');
select allow('{admin}', 'change_as', 'set_paused_as', 'list_actions');
