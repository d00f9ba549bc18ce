-- Passing a lock along its line. A free lock is given out only by `advance`, and a held one only at its holder's end.

create or replace function holder_of(of_lock uuid) returns table (job_id uuid)
language sql stable
begin atomic
  select job_id from lock_holder where lock = of_lock order by job_id desc limit 1;  -- the dead rows are those of older jobs
end;

-- Give each of these locks to the first due job in its line, unless another transaction is busy with that job.
create or replace function pass_locks(previous lock_holder[], out passed uuid[], out busy uuid[])
language plpgsql as $$
declare
  moment timestamptz := clock_timestamp();
  admitted uuid[];
begin
  with heads as materialized (
    select p.lock, head.id, head.run_at, (select ctid from blocked where ctid = head.place for update skip locked) as place
    from unnest(previous) p, lateral (
      select * from (
        (select id, run_at, ctid as place from blocked
         where lock = p.lock and run_at <= moment and (run_at, id) >= (
           case when p.born_in = incarnation() then p.run_at else '-infinity' end, coalesce(p.job_id, p.lock))
         order by run_at, id limit 1)
        union all
        (select id, run_at, ctid from blocked where lock = p.lock and added_by = any(p.unseen) order by added_by offset 0)
        union all
        (select id, run_at, ctid from blocked where lock = p.lock and added_by >= p.horizon order by added_by offset 0)) next
      where run_at <= moment order by run_at, id limit 1) head
  ), unblocked as (
    delete from blocked where ctid = any(array(select place from heads))
  ), held as (
    insert into lock_holder (lock, job_id, run_at, unseen, horizon, born_in)
    select lock, id, run_at, pg_current_xact_id() || array(select pg_snapshot_xip(pg_current_snapshot())),
           pg_snapshot_xmax(pg_current_snapshot()), incarnation()
    from heads where place is not null
  )
  select array_agg(id) filter (where place is not null), array_agg(lock) filter (where place is not null),
         array_agg(lock) filter (where place is null)
  into admitted, passed, busy from heads;
  if admitted is not null then
    perform make_ready(admitted);
  end if;
end $$;

-- Give up the locks of jobs that have ended, and have their parents looked at. A transaction that is about to commit,
-- and sees all that has, `hands_on` the locks itself. Any other lock gets a timer, since a job may be joining its line.
create or replace function release_locks(ids uuid[], hands_on boolean) returns void
language plpgsql as $$
declare
  moment timestamptz := clock_timestamp();
  released lock_holder[];
  passed uuid[];
begin
  with gone as (delete from lock_holder h where job_id = any(ids) returning h) select array_agg(h) into released from gone;
  if hands_on and released is not null then
    passed := (pass_locks(released)).passed;
  end if;
  insert into timer
  select a.* from (select array_agg(distinct parent_id) filter (where parent_id is not null) as parents,
                          array(select unnest(array_agg(digest(tenant, lock)) filter (where lock is not null))
                                except select unnest(passed)) as locks
                   from job where id = any(ids)) e,
    lateral (select * from timers(moment, 'admit', locks) union all select * from timers(moment, 'resume', parents)) a;
  if found then
    perform wake('due');
  end if;
end $$;
