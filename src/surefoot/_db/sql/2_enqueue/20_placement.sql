-- Putting jobs in line, and taking them out of it.
--
-- Here and below, `a.id = any(array[b.id])` is an ordinary join that can only be planned as one index lookup in `a`
-- per row of `b`. With `=`, a plan made while `a` was empty may go on scanning all of it once it is huge.

-- NOTIFY takes a global lock at commit, so it is sent only while some worker has nothing better to do than listen.
create or replace function someone_listens() returns boolean
language sql
return pg_sequence_last_value('idle_until') > epoch(clock_timestamp()) * 1000;

create or replace function wake(topic text) returns void
language sql
return case when someone_listens() then pg_notify('surefoot', topic) end;

-- Rows for `timer`, small enough that their subjects need no storage of their own.
create or replace function timers(at timestamptz, purpose timer_purpose, subjects uuid[]) returns setof timer
language sql immutable
begin atomic
  select at, purpose, subjects[first:first + 99] from generate_series(1, cardinality(subjects), 100) first;
end;

create or replace function due_timers() returns setof timer
language sql stable
begin atomic
  select * from timer where purpose = any('{admit,expire,resume}') and at <= statement_timestamp();
end;

create or replace function make_ready(ids uuid[]) returns void
language plpgsql as $$
begin
  insert into ready (route, tenant, due, id, expires_at, size)
  select route(kind, queue, priority, crashes, batch_limit), tenant_digest(tenant), epoch(run_at), id, expires_at,
         octet_length(payload::text) + coalesce(octet_length(meta::text), 0)
  from job where id = any(ids);
  if found then
    perform wake('ready');
  end if;
end $$;

-- Queue jobs that are in no state table.
create or replace function place(ids uuid[]) returns void
language plpgsql as $$
declare
  moment timestamptz := clock_timestamp();
  due_now uuid[];
begin
  with placed as (
    select id, run_at, kind, queue,
           case when lock is not null and (select true from lock_holder where job_id = j.id) is null
                then digest(tenant, lock) end as wanted_lock
    from job j where id = any(ids)
  ), behind_lock as (
    insert into blocked (id, lock, run_at, kind, queue)
    select id, wanted_lock, run_at, kind, queue from placed where wanted_lock is not null
  ), admissions as (
    insert into timer
    select a.* from (select run_at, array_agg(distinct wanted_lock) as locks from placed
                     where wanted_lock is not null group by run_at) due, timers(run_at, 'admit', locks) a
  ), later as (
    insert into scheduled (id, run_at, kind, queue)
    select id, run_at, kind, queue from placed where wanted_lock is null and run_at > moment
  )
  select array(select id from placed where wanted_lock is null and run_at <= moment) into due_now;

  if due_now <> '{}' then
    perform make_ready(due_now);
  end if;
  if cardinality(due_now) < cardinality(ids) then
    perform wake('due');
  end if;
end $$;

create or replace function lock_jobs(ids uuid[]) returns void
language plpgsql as $$
begin
  perform from job where id = any(ids) order by id for no key update;
end $$;

-- Take locked jobs out of line, and give those that were in it. One statement per table, in the order that rows
-- move, so that a row in motion is caught at its next stop.
create or replace function withdraw(ids uuid[]) returns uuid[]
language plpgsql as $$
declare
  taken uuid[] := '{}';
begin
  with gone as (delete from blocked where id = any(ids) returning id)
  select taken || array(select id from gone) into taken;
  with gone as (delete from scheduled where id = any(ids) returning id)
  select taken || array(select id from gone) into taken;
  with gone as (delete from waiting where id = any(ids) returning id)
  select taken || array(select id from gone) into taken;
  with places as materialized (
    select route(kind, queue, priority, crashes, batch_limit) collate "C" as route,
           tenant_digest(tenant) collate "C" as tenant, epoch(run_at) as due, id
    from job where id = any(ids)
  ), gone as (
    delete from ready r using places p
    where r.route = any(array[p.route]) and r.parked = any('{f,t}') and r.tenant = any(array[p.tenant])
      and r.due = any(array[p.due]) and r.id = any(array[p.id])
    returning r.id
  )
  select taken || array(select id from gone) into taken;
  return taken;
end $$;

-- Queue locked jobs that are in no state table anew: at the back, but for those that keep their place.
create or replace function requeue(ids uuid[], keep_place uuid[] default '{}') returns void
language plpgsql as $$
declare
  moment timestamptz := clock_timestamp();
begin
  with revived as (
    update job set run_at = case when id = any(keep_place) then run_at else moment end, expires_at = null
    where id = any(ids) returning id, attempts
  )
  insert into event (job_id, at, attempt, state) select id, moment, attempts, 'queued' from revived;
  perform place(ids);
end $$;
