-- Erasing content after `keep_content`, and deleting jobs after `keep`. Any number of workers share this.

create or replace function lock_erasable(ids uuid[]) returns uuid[]
language plpgsql as $$
begin
  return array(
    select id from job j where id = any(ids) and (parent_id is null or (select true from outcome where id = j.parent_id))
    for no key update skip locked);
end $$;

-- Erase those of these jobs that have been over since `cutoff`, with their descendants, and give the ones that must
-- wait: the locked, children whose parent may still read their results, and jobs with such a descendant or an
-- unfinished one. The marker of a `once` call in doubt holds no content, and stays.
create or replace function erase(ids uuid[], cutoff timestamptz) returns uuid[]
language plpgsql as $$
declare
  locked uuid[];
  below uuid[];
begin
  ids := array(select id from outcome where id = any(ids) and finished_at <= cutoff);
  locked := lock_erasable(ids);
  locked := array(select id from outcome where id = any(locked) and finished_at <= cutoff);  -- not retried meanwhile
  below := lock_erasable(array(select id from descendants(locked)));
  below := array(select id from outcome where id = any(below));
  ids := array(select unnest(ids) except select unnest(locked)
               union select root from descendants(locked) where id in (select unnest(below)) is not true);
  locked := locked || below;
  update job set payload = null, meta = null, error = null
  where id = any(locked) and num_nonnulls(payload, error) > 0;
  update outcome set result = null where id = any(locked) and result is not null;
  delete from event where job_id = any(locked);
  delete from log_line where job_id = any(locked);
  delete from step where job_id = any(locked) and not (call = 'once' and state = 'open');
  update step set failures = null where job_id = any(locked);
  delete from signal where job_id = any(locked);
  delete from chunks where job_id = any(locked);
  return ids;
end $$;

-- Delete those of these jobs that succeeded or were cancelled by `cutoff`, with their descendants, and give the ones
-- to look at again: the locked, parents with a descendant that is unfinished, failed or uncertain, and children that
-- still have content.
create or replace function discard_families(ids uuid[], cutoff timestamptz) returns uuid[]
language plpgsql as $$
declare
  free uuid[];
  doomed uuid[];
  kept uuid[];
begin
  ids := array(
    select id from outcome where id = any(ids) and finished_at <= cutoff and state::text in ('succeeded', 'cancelled'));
  free := array(
    select id from job j where id = any(array(select id from families(ids))) and (
      select (select true from job_name where digest = n.digest for update skip locked) is not null from job_name n
      where n.digest = name_digest(j.kind, j.tenant, j.key, j.coalesce_on) and n.job_id = j.id) is not false
    for no key update skip locked);
  with judged as (
    select root, id, bool_and(id in (select unnest(free)) is true and (
      select o.state::text in ('succeeded', 'cancelled') and (f.id <> root or o.finished_at <= cutoff)
      from outcome o where o.id = f.id) is true) over (partition by root) as goes
    from families(ids) f
  )
  select array_agg(id) filter (where goes), array_agg(id) filter (where not goes and id = root) into doomed, kept
  from judged;
  perform purge(doomed);
  return kept || array(select id from job where id = any(ids) and parent_id is not null and payload is not null);
end $$;

-- Nothing can happen any more to a job that succeeded and has no name or family, so it goes without a lock.
create or replace function discard(ids uuid[], final state, cutoff timestamptz) returns uuid[]
language plpgsql as $$
declare
  tied uuid[] := ids;
begin
  if final = 'succeeded' then
    tied := array(select id from job where id = any(ids) and num_nonnulls(parent_id, key, coalesce_on) > 0
                  union select parent_id from child where parent_id = any(ids) and position = 1);
    perform purge(case when tied = '{}' then ids else array(select unnest(ids) except select unnest(tied)) end);
  end if;
  return case when tied = '{}' then tied else discard_families(tied, cutoff) end;
end $$;

-- This and the next ask for an order that only the index by kind has. Once one kind fills the table, the
-- planner would as soon walk the index by time, to its end.
create or replace function oldest_listed(of_kind text, final state, are_erased boolean) returns table (at timestamptz)
language sql stable
begin atomic
  select at from retention_queue where kind = any(array[of_kind]) and state = final and erased = are_erased
  order by kind, at limit 1;
end;

-- Take about `most` jobs off the list, oldest first.
create or replace function take_ended(of_kind text, final state, are_erased boolean, cutoff timestamptz, most integer)
returns setof retention_queue
language plpgsql as $$
declare
  listed cursor for
    select * from retention_queue
    where kind = any(array[of_kind]) and state = final and erased = are_erased and at <= cutoff
    order by kind, at for update skip locked;
begin
  for entry in listed loop
    delete from retention_queue where current of listed;
    return next entry;
    most := most - cardinality(entry.ids);
    exit when most <= 0;
  end loop;
end $$;

-- List jobs again, to be looked at after as long as they are overdue by now.
create or replace function look_again(
  entry retention_queue, ids uuid[], are_erased boolean, cutoff timestamptz) returns void
language plpgsql as $$
#variable_conflict use_variable
begin
  insert into retention_queue (at, state, erased, again, kind, ids)
  select cutoff + least(greatest(cutoff - max(o.finished_at), '1 second'), '1 hour'), entry.state, are_erased,
         true, entry.kind, ids
  from outcome o where o.id = any(ids) having count(*) > 0;
end $$;

-- This and the next take one bounded step for the jobs of one kind and state, and give how many they looked at.
create or replace function erase_due(of_kind text, final state, erase_by timestamptz, most integer) returns integer
language plpgsql as $$
declare
  entries retention_queue[] := array(select e from take_ended(of_kind, final, false, erase_by, most) e);
  ids uuid[] := array(select unnest(e.ids) from unnest(entries) e);
begin
  perform look_again(entries[1], erase(ids, erase_by), false, erase_by);
  insert into retention_queue (at, state, erased, again, kind, ids)
  select e.at, e.state, true, e.again, e.kind, e.ids from unnest(entries) e;
  return cardinality(ids);
end $$;

-- Failed and uncertain jobs only leave the list.
create or replace function delete_due(
  of_kind text, final state, are_erased boolean, delete_by timestamptz, erase_by timestamptz, most integer)
returns integer
language plpgsql as $$
declare
  entries retention_queue[] := array(select e from take_ended(of_kind, final, are_erased, delete_by, most) e);
  ids uuid[] := array(select unnest(e.ids) from unnest(entries) e);
  kept uuid[];
begin
  if final in ('succeeded', 'cancelled') then
    kept := discard(ids, final, delete_by);
    perform erase(kept, erase_by), look_again(entries[1], kept, are_erased, delete_by);
  end if;
  return cardinality(ids);
end $$;

-- For each kind on the list, by when a job must have ended to be erased, and to be deleted. Null is never.
create or replace function cutoffs() returns table (kind text, erase_by timestamptz, delete_by timestamptz)
language sql stable
begin atomic
  with recursive kinds as (
    select min(kind) as kind from retention_queue
    union all
    select (select min(kind) from retention_queue where kind > k.kind) from kinds k where k.kind is not null
  )
  select k.kind, statement_timestamp() - t.keep_content,
         statement_timestamp() - case when t.kind is null then interval '30 days' else t.keep end
  from kinds k left join task t on t.kind = any(array[k.kind]) where k.kind is not null;
end;

-- Replace the differences in `tally` by their sums, once that halves its rows.
create or replace function add_up_tally() returns void
language plpgsql as $$
begin
  if pg_try_advisory_xact_lock(hashtextextended('surefoot.tally', 0))
     and (select avg(rows) from (select count(*) as rows from tally group by state, kind, queue) alike) >= 2 then
    with parts as (delete from tally returning *)
    insert into tally (jobs, state, kind, queue)
    select sum(jobs), state, kind, queue from parts group by 2, 3, 4 having sum(jobs) <> 0;
  end if;
end $$;

-- Gives whether there may be more to do.
create or replace function retain(most integer) returns boolean
language plpgsql set lock_timeout = '1s' as $$
declare
  due record;
begin
  if not may_act() then
    return false;
  end if;
  delete from acted_for where ctid = any(array(select ctid from acted_for for update skip locked));
  for due in
    select c.*, s.state, e.erased, first.at
    from cutoffs() c, unnest('{succeeded,cancelled,failed,uncertain}'::state[]) s (state),
         unnest('{f,t}'::boolean[]) e (erased), oldest_listed(c.kind, s.state, e.erased) first
    where first.at <= c.erase_by or first.at <= c.delete_by
    order by random()  -- so that a flood of one kind keeps no other past its time
  loop
    -- A job that stays must not leave the list before its content is erased.
    if due.at <= due.delete_by and (due.state in ('succeeded', 'cancelled') or due.erased or due.erase_by is null) then
      most := most - delete_due(due.kind, due.state, due.erased, due.delete_by, due.erase_by, most);
    end if;
    if due.at <= due.erase_by and not due.erased and most > 0 then
      most := most - erase_due(due.kind, due.state, due.erase_by, most);
    end if;
    exit when most <= 0;
  end loop;
  perform add_up_tally();
  return most <= 0;
end $$;

create or replace function list_for_erasure(kinds text[]) returns void
language plpgsql as $$
begin
  insert into retention_queue (at, state, kind, ids)
  select o.finished_at, o.state, j.kind, array[o.id]
  from outcome o join job j on j.id = any(array[o.id])
  where kinds <> '{}' and o.state <> 'succeeded' and o.state <> 'cancelled' and j.kind = any(kinds)
    and o.finished_at < all(select at from unnest('{f,t}'::boolean[]) erased, oldest_listed(j.kind, o.state, erased));
end $$;

-- A claim forgets the old starts of its own buckets. This is for the buckets that nobody uses any more, and
-- the waiters that never came back.
create or replace function forget_old_starts() returns void
language plpgsql as $$
begin
  delete from start_count where ctid = any(array(
    select ctid from start_count
    where at < clock_timestamp() - greatest(period, (select max(period) from task_limit), '0')
    limit 100000 for update skip locked));
  delete from limit_waiter where ctid = any(array(
    select ctid from limit_waiter w where state = 'aside' and is_abandoned(w) for update skip locked));
end $$;

select allow('{worker}', 'retain', 'forget_old_starts');
