-- Leasing jobs to a worker, from a cursor in each lane that it has picked.

-- Whatever the database's default: a forgotten claim or marker would let code run twice.
create or replace function commit_durably() returns text
language sql
return case when current_setting('synchronous_commit') = 'off' then set_config('synchronous_commit', 'on', true) end;

-- Lease jobs to a worker, up to `budget` bytes. A lane that has been paused or limited since the survey yields nothing.
--
-- Gives first a row for each pick that has yielded jobs or has some left: how many it yielded, the last of them, and
-- whether there may be more. Then come the new rows of `running`, with what their jobs hold.
create or replace function claim(claimer bigint, wanted json, budget bigint)
returns table (pick integer, taken integer, last_due float8, last_id text, has_more boolean,
               token bigint, attempt integer, restored boolean, plain boolean, locked boolean,
               ids text, payloads text, waits float8[], tenants text[], traces text[])
language plpgsql as $$
#variable_conflict use_column
declare
  picks pick[];
  limited boolean;
  passed_over boolean;
begin
  if not may_act() then
    return;
  end if;
  -- The lock keeps a rescue from overlooking this claim.
  perform commit_durably() from worker where id = claimer and not lost for key share;
  if not found then
    return;
  end if;
  select array_agg(p), bool_or(p.limited) into picks, limited from json_populate_recordset(null::pick, wanted) p;
  if limited then
    picks := within_limits(picks);
  end if;

  for pick, taken, last_due, last_id, has_more, passed_over,
      token, attempt, restored, plain, locked, ids, payloads, waits, tenants, traces in
    with offered as (
      select p.ordinality::integer as pick, p.leader, r.*,
             row_number() over (partition by p.merge order by r.due, r.id rows unbounded preceding) <= p.share as in_turn
      from unnest(picks) with ordinality p, lateral (
        select ctid as place, due, id, size from ready
        where route = p.route collate "C" and not parked and tenant = p.tenant collate "C" and (due, id) >= (p.due, p.id)
          and (expires_at is null or expires_at > statement_timestamp())
        order by due, id limit p.depth for update skip locked) r
      where (select true from pause where queue = p.queue) is null
        and (p.limited or (select true from task_limit where kind = kind_of(p.route) limit 1) is null)
    ), judged as (
      select *, in_turn and sum(size) filter (where in_turn) over (rows unbounded preceding) - size < budget as fits
      from offered
    ), by_pick as (
      select pick, min(leader) as leader, count(*) as offered, count(*) filter (where fits) as taken,
             max(due) filter (where fits) as due, array_agg(id) filter (where fits) as ids,
             array_agg(place) filter (where fits) as places
      from judged group by pick
    ), gone as (
      delete from ready where ctid = any(array(select unnest(places) from by_pick))
    ), chosen as (
      -- The token and the time come after the snapshot, so that both only rise for a job.
      select l.leader, nextval('token') as token, (select clock_timestamp()) as moment, part.span, j.*
      from (select leader, array_agg(id order by id) as ids from by_pick, unnest(ids) id group by leader) l,
        generate_series(1, cardinality(l.ids), picks[leader].per_row) first,
        lateral (select some_ids, int8range(id_rank(some_ids[1]), id_rank(some_ids[cardinality(some_ids)]), '[]') as span
                 from (select l.ids[first:first + picks[leader].per_row - 1] as some_ids offset 0) s) part,
        lateral (
          select attempts + 1 as attempt, restored or coalesce_on is not null and mark_late(id, born_in) as restored,
                 lock is null and parent_id is null as plain, lock is not null as locked,
                 array_agg(id) as ids, string_agg(payload::text, chr(30)) as payloads,
                 array_agg(date_part('epoch', statement_timestamp() - run_at)) as waits, array_agg(tenant) as tenants,
                 array_agg(trace) as traces
          from job where id = any(part.some_ids) group by 1, 2, 3, 4) j
    ), leased as (
      insert into running (token, worker_id, started_at, attempt, plain, limited, kind, queue, span, ids)
      select token, claimer, moment, attempt, plain, picks[leader].limited, kind_of(picks[leader].route),
             picks[leader].queue, span, ids
      from chosen
    ), permitted as (
      insert into permit (bucket, token) select unnest(picks[leader].buckets), token from chosen
    )
    select pick, taken, due, ids[taken], offered > taken or offered = picks[pick].depth, offered > taken,
           null, null, null, null, null, null, null, null, null, null
    from by_pick
    union all
    select leader, null, null, null, null, null,
           token, attempt, restored, plain, locked, array_to_string(ids, ','), payloads, waits, tenants, traces
    from chosen
  loop
    if passed_over then  -- other workers have skipped what this claim locked and left, and may have gone back to sleep
      perform wake('ready');
    end if;
    if taken > 0 and picks[pick].limited then
      perform count_starts(picks[pick].route, picks[pick].tenant, taken);
    end if;
    return next;
  end loop;
end $$;

select allow('{worker}', 'claim');
