-- Workers that live through a restart, a failover or a restore say whether all that they were told is still there.
--
-- A database loses only the end of its history. So a worker writes a *beat* each second, and if its last beat is
-- there, only what it has done since needs a look.

-- A worker that was out of touch for longer cannot speak for that time.
create or replace function is_recent(w witness) returns boolean
language sql
return w.seen_at > clock_timestamp() - interval '10 minutes';

-- The workers that were alive when the database was last itself, and have not been heard from since.
create or replace function silent_witnesses() returns table (recent boolean, lease interval)
language sql
begin atomic
  select is_recent(t), w.lease from witness t join worker w on w.id = any(array[t.worker_id])
  where not w.lost and t.incarnation <> incarnation();
end;

-- After a mere restart they get a moment. Where jobs must be marked without their word, they get their lease.
create or replace function awaits_witnesses(has_moved boolean) returns boolean
language plpgsql as $$
begin
  update database_identity set successor = incarnation(), successor_since = clock_timestamp()
  where successor is distinct from incarnation();
  return exists (
    select from silent_witnesses(), database_identity
    where clock_timestamp() < successor_since
      + greatest('3 seconds', case when has_moved and recent then least(lease, '30 seconds') end));
end $$;

create or replace function is_vouched_for() returns boolean
language plpgsql as $$
begin
  return not exists (select from silent_witnesses())
    and (select bool_and(vouches) from witness where incarnation = incarnation()) is true;
end $$;

-- Whether the claims of these runs are there. Null if a job is missing, since it may just have been deleted.
create or replace function has_claims(runs json) returns boolean
language plpgsql as $$
begin
  return (
    select case when bool_or(attempts < attempt) then false when count(*) filter (where is_missing) = 0 then true end
    from json_to_recordset(runs) as r (id uuid, kind text, attempt integer),
         lateral (select (select j.attempts from jobs j where j.id = r.id) as attempts offset 0) stored,
         lateral (select attempts is null
                         and (select keep < '1 hour' from task t where t.kind = r.kind) is not true as is_missing) m);
end $$;

-- A lost end or marker puts only its own job in doubt.
create or replace function mark_forgotten(runs json, markers json) returns void
language plpgsql as $$
declare
  forgotten uuid[] := array(select unnest(ids) from end_runs(array(
    select json_populate_record(null::report, json_build_object(
      'id', id, 'token', token, 'ending', 'lost', 'code', 'restored',
      'error', 'its end was lost in a restore or a failover'))
    from json_to_recordset(runs) as r (id uuid, token bigint, stored boolean) where stored)));
begin
  update job set restored = true where id = any(forgotten || array(
    select id from json_to_recordset(markers) as m (id uuid, name text)
    where (select true from step s where s.job_id = m.id and s.name = m.name limit 1) is null));
end $$;

-- Compare a worker's memory with the database, and mark the jobs if it has gone back. Gives whether it vouches.
create or replace function hear_witness(w witness, told_beat bigint, told_in bigint, silence float8, memory json)
returns boolean
language plpgsql as $$
declare
  told_at timestamptz := clock_timestamp() - make_interval(secs => silence);
  intact boolean;
begin
  perform pg_advisory_xact_lock(hashtextextended('surefoot.identity', 0));
  intact := coalesce(w.beat, 0) >= told_beat and has_claims(memory -> 'runs');
  if not intact then
    perform recognize(patient => false);
    if (select restored_at > told_at from database_identity) is not true then  -- unless that has been found out since
      perform note_restore(nullif(incarnation(), told_in));
    end if;
  end if;
  perform mark_forgotten(memory -> 'runs', memory -> 'markers');
  return case when intact is not true then false
              when is_recent(w) and told_in = (select incarnation from database_identity) then true end;
end $$;

-- Write a beat. `told_beat` and `told_in` are from the last answer, which came `silence` seconds ago. With no beat in
-- its answer, the worker must call again with its `memory` of the time since.
create or replace function testify(
  witness_id bigint, as_worker bigint, told_beat bigint, told_in bigint, silence float8, memory json,
  out new_beat bigint, out now_in bigint, out forgotten boolean)
language plpgsql as $$
declare
  kept constant interval := '1 day';
  w witness;
begin
  now_in := incarnation();
  if (select incarnation from database_identity) is distinct from now_in and is_half_restored() then
    return;
  end if;
  select * into w from witness where id = witness_id;
  forgotten := not found and told_beat > 0;
  if told_beat = 0 or w.id is null and silence > extract(epoch from kept) then
    delete from witness where id = any(array(
      select id from witness where seen_at < clock_timestamp() - 2 * kept for update skip locked));
  elsif (w.incarnation = now_in and w.beat >= told_beat) is not true then
    if memory is null then
      return;
    end if;
    w.vouches := hear_witness(w, told_beat, told_in, silence, memory);
  end if;
  new_beat := told_beat + 1;
  perform commit_durably();
  insert into witness values (witness_id, as_worker, new_beat, clock_timestamp(), now_in, w.vouches)
  on conflict (id) do update
  set (worker_id, beat, seen_at, incarnation, vouches) = (as_worker, new_beat, excluded.seen_at, now_in, w.vouches);
  if memory is not null then
    perform is_recognized(), wake('ready');
  end if;
end $$;

select allow('{worker}', 'testify');
