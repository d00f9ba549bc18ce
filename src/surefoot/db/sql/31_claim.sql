-- Leasing jobs to a worker, from a cursor in each lane that it has picked.

-- Whatever the database's default: a forgotten claim or marker would let code run twice.
create or replace function commit_durably() returns text
language sql
return case when current_setting('synchronous_commit') = 'off' then set_config('synchronous_commit', 'on', true) end;

-- Any claim: it merges lanes, shares the claim out between them, and keeps bundles whole. A part without ids says that
-- its merge has more to offer; if that is a bundle too large for the whole share, it is now in single rows.
create or replace function claim_merged(claimer bigint, picks pick[], budget bigint) returns setof claimed
language plpgsql as $$
begin
  return query
  with stamp as materialized (
    -- After the snapshot, so that both only rise for a job.
    select nextval('token') as token, clock_timestamp() as moment, commit_durably()
  ), offered as (
    select p.ordinality::integer as pick, p.tier, p.merge, p.share, p.singly, p.buckets, p.queue, r.*,
           sum(r.jobs) over (partition by p.merge order by r.due, r.id rows unbounded preceding) - r.jobs as turn
    from unnest(picks) with ordinality p
    cross join lateral (
      select ctid as place, due, id, others, size, cardinality(id || others) as jobs from ready
      where lane = p.lane collate "C" and (due, id) >= (p.due, p.id)
        and (expires_at is null or expires_at > statement_timestamp())
      order by due, id limit p.depth for update skip locked) r
    where not exists (select from pause where queue = any(array[p.queue]))
      and (p.limited or not exists (select from task_limit where kind = any(array[split_part(p.lane, chr(31), 1)])))
  ), judged as materialized (
    select *, turn + jobs <= share and sum(size) filter (where turn + jobs <= share) over (
                order by tier, turn, merge rows unbounded preceding) - size < budget as fits
    from offered where turn < share
  ), parts as (
    -- Among many picks, the order within one claim matters less than what each row costs the worker. So there, a
    -- pick's single jobs that fell due in the same second make one part.
    select pick, buckets, queue, array_agg(id order by turn) as heads, max(others) as others, max(due) as due,
           not singly and max(others) is not null as bundled
    from judged where fits
    group by pick, tier, merge, singly, buckets, queue, floor(due),
             case when cardinality(picks) <= 32 or others is not null then id end
    order by tier, min(turn), merge
  ), chosen as materialized (
    select p.*, j.* from parts p
    cross join lateral (
      select attempts + 1 as attempt, max(tenant collate "C") as tenant, max(trace collate "C") as trace,
             bool_or(restored or coalesce_on is not null and mark_late(id, born_in)) as restored,
             bool_and(lock is null and parent_id is null) and p.buckets is null as plain,
             bool_or(lock is not null or p.buckets is not null and exists (
               select from task_limit l where l.kind = job.kind and l.concurrency is not null)) as exclusive,
             array_agg(id) as ids, string_agg(payload::text, chr(30)) as payloads
      from job where id = any(p.heads || p.others)
      group by attempts, case when not p.bundled then restored end, case when not p.bundled then trace end) j
  ), taken as (
    delete from ready where ctid = any(array(select place from judged where fits or jobs > share and turn = 0))
    returning *
  ), split as (
    insert into ready (lane, due, id, expires_at, size)
    select lane, due, unnest(id || others), expires_at, size / cardinality(id || others) from taken
    where others is not null and id = any(array(select id from judged where not fits))
  ), leased as (
    insert into running (id, others, token, worker_id, started_at, attempt, plain, kind, queue)
    select unnest(case when bundled then heads else ids end), case when bundled then others end,
           (select token from stamp), claimer, (select moment from stamp), attempt, plain,
           split_part(picks[pick].lane, chr(31), 1), queue
    from chosen
  ), permitted as (
    insert into permit (bucket, job_id)
    select bucket, job_id from chosen, unnest(buckets) bucket, unnest(ids) job_id where buckets is not null
  ), announced as materialized (
    -- Other workers have skipped what this claim locked and left, and may have gone back to sleep.
    select case when (select count(*) from offered) > (select count(*) from judged where fits) then wake('ready') end
  )
  select pick, array_to_string(ids, ','), (select token from stamp), attempt, due,
         (select epoch(moment) from stamp) - due, tenant collate "default", payloads, trace collate "default",
         restored, plain, bundled, cardinality(heads), heads[cardinality(heads)]::text, exclusive
  from chosen, announced
  union all
  select distinct pick, null::text, null::bigint, null::integer, null::float8, null::float8, null::text, null::text,
         null::text, null::boolean, null::boolean, null::boolean, null::integer, null::text, null::boolean
  from judged, announced where not fits;
end $$;

-- Lease jobs to a worker, in the order in which it should start them: by tier, then each merge in turn. It takes whole
-- rows, up to `budget` bytes. A lane that has been paused or limited since the worker surveyed it yields nothing.
--
-- A worker that keeps up mostly wants a few single jobs from one lane. Setting up `claim_merged` would cost it more than
-- those rows do, so they are taken here.
create or replace function claim(claimer bigint, wanted json, budget bigint) returns setof claimed
language plpgsql as $$
declare
  picks pick[];
  limited boolean;
  sole pick;
  places tid[];
  all_fit boolean;
begin
  if not may_act() then
    return;
  end if;
  -- The lock keeps a rescue from overlooking this claim.
  perform from worker where id = claimer and not lost for key share;
  if not found then
    return;
  end if;

  sole := json_populate_record(null::pick, case when wanted -> 1 is null then wanted -> 0 end);
  if not sole.limited and sole.depth = sole.share then
    select array_agg(ctid), bool_and(others is null) and sum(size) <= budget into places, all_fit from (
      select ctid, others, size from ready
      where lane = sole.lane collate "C" and (due, id) >= (sole.due, sole.id)
        and (expires_at is null or expires_at > statement_timestamp())
        and not exists (select from pause where queue = sole.queue)
        and not exists (select from task_limit where kind = split_part(sole.lane, chr(31), 1))
      order by due, id limit sole.depth for update skip locked) head;
    if places is null then
      return;
    elsif all_fit then
      return query
      with stamp as materialized (
        select nextval('token') as token, clock_timestamp() as moment, commit_durably()
      ), taken as (
        delete from ready where ctid = any(places) returning due, id
      ), chosen as materialized (
        select t.due, j.id, j.attempts + 1 as attempt, j.kind, j.tenant, j.payload, j.trace,
               j.restored or j.coalesce_on is not null and mark_late(j.id, j.born_in) as restored,
               j.lock is null and j.parent_id is null as plain, j.lock is not null as exclusive, s.token, s.moment
        from stamp s, taken t join job j on j.id = any(array[t.id]) order by t.due, t.id
      ), leased as (
        insert into running (id, token, worker_id, started_at, attempt, plain, kind, queue)
        select id, token, claimer, moment, attempt, plain, kind, sole.queue from chosen
      )
      select 1, id::text, token, attempt, due, epoch(moment) - due, tenant, payload::text, trace, restored, plain,
             false, 1, id::text, exclusive
      from chosen;
      return;
    end if;
  end if;

  select array_agg(p), bool_or(p.limited) into picks, limited from json_populate_recordset(null::pick, wanted) p;
  if limited then
    picks := within_limits(picks);
  end if;
  return query select * from claim_merged(claimer, picks, budget);
  if limited then
    perform count_starts(picks);
  end if;
end $$;

select allow('{worker}', 'claim');
