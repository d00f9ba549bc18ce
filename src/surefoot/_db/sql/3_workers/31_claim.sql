-- Claiming jobs for a worker, from a cursor in each lane that it has picked. A `pick` is what it asks of one lane, and
-- an `offer` is the rows found for that. The migration 002/80_claims.sql describes both types, and their `merge`.

-- Whatever the database's default: a forgotten claim or marker would let code run twice.
create or replace function commit_durably() returns text
language sql
return case when current_setting('synchronous_commit') = 'off' then set_config('synchronous_commit', 'on', true) end;

-- Keep of each merge's offers its share, oldest first, and of them all what fits into `budget` bytes.
create or replace function within_shares(offers offer[], picks pick[], budget bigint) returns offer[]
language plpgsql as $$
begin
  perform wake('ready');  -- other workers have skipped what this claim locked and leaves, and may have gone to sleep
  return array(
    select row(o.pick, o.leader, o.found, o.places[:kept], o.ids[:kept], o.dues[:kept], null)::offer
    from (
      select n, count(*) filter (where in_turn and before < budget) as kept from (
        select *, sum(size) filter (where in_turn) over (rows unbounded preceding) - size as before from (
          select o.ordinality as n, size, row_number() over (
            partition by picks[pick].merge order by due, id rows unbounded preceding) <= picks[pick].share as in_turn
          from unnest(offers) with ordinality o, unnest(ids, dues, sizes) job (id, due, size)) ranked) weighed
      group by n) counted,
      lateral (select (offers[n]).*) o);
end $$;

-- Claim jobs for a worker, up to `budget` bytes. A lane that has been paused or limited since the scan yields nothing.
--
-- Gives first a row for each pick that has yielded jobs or has some left: how many it yielded, the last of them, and
-- whether there may be more. Then come the new rows of `running`, with what their jobs hold. What only some jobs
-- have is in `extras`, by id, so that the others do not pay for it.
create or replace function claim(claimer bigint, wanted json, budget bigint)
returns table (pick integer, taken integer, last_due float8, last_id text, has_more boolean,
               kind text, token bigint, attempt integer, restored boolean, plain boolean, locked boolean,
               ids text, payloads text, waits float8[], tenants text[], extras json)
language plpgsql as $$
#variable_conflict use_column
declare
  picks pick[];
  limited boolean;
  batched boolean;
  o offer;
  offers offer[] := '{}';
  batches offer[] := '{}';  -- the offers of picks with a `batch_size`
  bytes bigint;
  all_bytes bigint := 0;
  merged integer[];  -- jobs on offer, by merge
  too_many boolean := false;
  moment timestamptz;
  p pick;
  joint uuid[];
  some_ids uuid[];
  alike uuid[];
  needs_permit boolean;
begin
  if not may_act() then
    return;
  end if;
  -- The lock keeps a rescue from overlooking this claim.
  perform commit_durably() from worker where id = claimer and not lost for key share;
  if not found then
    return;
  end if;
  select array_agg(w), bool_or(w.limited), count(w.batch_size) > 0 into picks, limited, batched
  from json_populate_recordset(null::pick, wanted) w;
  if limited then
    picks := within_limits(picks);
  end if;

  for o.pick, o.leader, o.found, o.places, o.ids, o.dues, o.sizes, bytes in
    select w.ordinality, w.leader, head.* from unnest(picks) with ordinality w, lateral (
      select count(*), array_agg(ctid), array_agg(id), array_agg(due), array_agg(size), sum(size) from (
        select ctid, id, due, size from ready
        where route = w.route collate "C" and not parked and tenant = w.tenant collate "C" and (due, id) >= (w.due, w.id)
          and (expires_at is null or expires_at > statement_timestamp())
        order by due, id limit w.depth for update skip locked) locked
      having count(*) > 0) head
    where w.batch_size is null and w.queue <> all(array(select queue from pause))
      and (w.limited or kind_of(w.route) <> all(array(select kind from task_limit)))
  loop
    offers := offers || o;
    all_bytes := all_bytes + bytes;
    p := picks[o.pick];
    merged[p.merge] := coalesce(merged[p.merge], 0) + o.found;
    too_many := too_many or merged[p.merge] > p.share or all_bytes > budget;
  end loop;
  if too_many then
    offers := within_shares(offers, picks, budget);
  end if;
  if batched then
    batches := array(
      select b from generate_subscripts(picks, 1) n, offer_batches(picks[n], n, budget) b
      where picks[n].batch_size is not null and b.ids <> '{}' and picks[n].queue <> all(array(select queue from pause))
        and (picks[n].limited or kind_of(picks[n].route) <> all(array(select kind from task_limit))));
  end if;
  if offers = '{}' and batches = '{}' then
    return;
  end if;

  delete from ready where ctid = any(array(select unnest(places) from unnest(offers || batches)));
  moment := clock_timestamp();  -- as the tokens, after the rows were found, so that both only rise for a job
  foreach o in array offers || batches loop
    pick := o.pick;
    p := picks[pick];
    taken := cardinality(o.ids);
    last_due := o.dues[taken];
    last_id := o.ids[taken];
    has_more := o.found > taken or o.found = p.depth::bigint * coalesce(p.batch_size, 1);
    taken := coalesce((taken + p.batch_size - 1) / p.batch_size, taken);  -- limits and turns count batches
    if taken > 0 and p.limited then
      perform count_starts(p.route, p.tenant, taken);
    end if;
    return next;
  end loop;

  taken := null;
  for pick, joint in
    select leader, array_agg(id order by id) from unnest(offers), unnest(ids) id group by leader
    union all
    select leader, array(select unnest(ids[first:first + picks[leader].batch_size - 1]) order by 1)
    from unnest(batches), generate_series(1, cardinality(ids), picks[leader].batch_size) first
  loop
    p := picks[pick];
    needs_permit := p.limited;
    kind := kind_of(p.route);
    for start in 1..cardinality(joint) by p.per_row loop
      some_ids := joint[start:start + p.per_row - 1];
      for attempt, restored, plain, locked, alike, payloads, waits, tenants, extras in
        select attempts + 1, restored or coalesce_on is not null and mark_late(id, born_in),
               lock is null and parent_id is null, lock is not null, array_agg(id), string_agg(payload::text, chr(30)),
               array_agg(date_part('epoch', moment - run_at)), array_agg(tenant),
               json_object_agg(id, jsonb_build_object('trace', trace, 'meta', meta::text, 'failures', spent)
                                   || coalesce(overrides, '{}'))
                 filter (where spent > 0 or trace is not null or meta is not null or overrides is not null)
        from job where id = any(some_ids) group by 1, 2, 3, 4
      loop
        token := nextval('token');
        insert into running (token, worker_id, started_at, attempt, plain, limited, kind, queue, own_queue, span, ids)
        values (token, claimer, moment, attempt, plain, p.limited, kind, p.queue, own_queue_of(p.route),
                int8range(id_rank(some_ids[1]), id_rank(some_ids[cardinality(some_ids)]), '[]'), alike);
        if needs_permit then
          insert into permit (bucket, token, is_batch) select unnest(p.buckets), token, p.batch_size is not null;
          needs_permit := p.batch_size is null;  -- the rows of a batch end together, so one stands for all
        end if;
        ids := array_to_string(alike, ',');
        return next;
      end loop;
    end loop;
  end loop;
end $$;

select allow('{worker}', 'claim');
