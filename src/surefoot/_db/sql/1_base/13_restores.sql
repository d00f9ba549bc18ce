-- Noticing that the database was restored or promoted, and marking the jobs that may have run in the past it has lost.

-- What a restore changes and a restart does not. A trait that this role or host does not have is left out.
create or replace function traits() returns jsonb
language plpgsql as $$
declare
  found_traits jsonb := jsonb_build_object(
    'database', (select oid from pg_database where datname = current_database()), 'table', 'job'::regclass::oid);
  name text;
  query text;
  value text;
begin
  for name, query in values
    ('cluster', 'select system_identifier from pg_control_system()'),
    ('timeline', 'select left(pg_walfile_name(pg_current_wal_lsn()), 8)'),
    -- Just after a promotion, the last checkpoint is still on the old timeline.
    ('timeline', $q$select upper(lpad(to_hex(greatest(timeline_id, min_recovery_end_timeline)), 8, '0'))
                    from pg_control_checkpoint(), pg_control_recovery()$q$),
    -- Neon restores to a new branch. Aurora restores to a new volume, with new instances.
    ('neon_timeline', $q$select nullif(current_setting('neon.timeline_id', true), '')$q$),
    ('aurora_volume', 'select pg_catalog.aurora_volume_logical_start_lsn()'),
    ('aurora_instance', 'select pg_catalog.aurora_db_instance_identifier()'),
    -- All that tells a base backup, started with no archive, from a crash.
    ('backup', $q$select coalesce(md5(pg_read_binary_file('backup_label.old', 0, 1000, true)), '')$q$)
  loop
    continue when found_traits ? name;
    begin
      execute query into value;
      found_traits := found_traits || jsonb_strip_nulls(jsonb_build_object(name, value));
    exception when others then  -- each host refuses in its own way
      null;
    end;
  end loop;
  return found_traits;
end $$;

-- The traits that would show a point-in-time restore here. On Aurora and Neon, PostgreSQL's own timeline does not.
create or replace function restore_signs() returns text[]
language plpgsql as $$
declare
  is_hosted boolean := to_regproc('pg_catalog.aurora_version') is not null
    or current_setting('neon.tenant_id', true) <> '' is true;
begin
  return array(select name from jsonb_object_keys(traits()) name
               where name in ('neon_timeline', 'aurora_volume', 'aurora_instance') or name = 'timeline' and not is_hosted);
end $$;

-- `pg_restore` commits one table at a time, and builds a table's indexes after its data.
create or replace function is_half_restored() returns boolean
language sql stable
return exists (select from pg_class where relnamespace = 'surefoot'::regnamespace and relkind = 'r' and not relhasindex);

-- The jobs that can still run, and whether each could have by now: all but those that wait for a time to come. Those
-- that ended without success count, since a person may have retried them. Running ones are first.
create or replace function runnable() returns table (id uuid, is_due boolean)
language sql
begin atomic
  select unnest(ids), true from running
  union all select id, true from ready
  union all select id, run_at <= clock_timestamp() from blocked
  union all select id, run_at <= clock_timestamp() from scheduled
  union all select id, (select bool_and(call in ('sleep', 'step') and wake_at > clock_timestamp())
                        from step where job_id = w.id and name = any(w.steps)) is not true from waiting w
  union all select id, true from outcome where state <> 'succeeded';
end;

-- List the jobs to mark, which is quick. Gives how many there are.
create or replace function note_restore(spared bigint) returns bigint
language plpgsql as $$
begin
  -- Runs of the lost past may still be going, and their tokens must not be handed out again.
  perform setval('token', greatest(nextval('token'), (epoch(clock_timestamp()) * 1e6)::bigint));
  update database_identity set restored_at = clock_timestamp(), marking = true;
  insert into to_mark (spared, ids)
  select spared, array_agg(id) from (select id, row_number() over () / 100 as part from runnable() where is_due) due
  group by part order by part;
  return (select coalesce(sum(cardinality(ids)), 0) from to_mark);
end $$;

-- Mark for a moment, so that no backlog makes one statement long. Gives whether workers may go on. A job that an open
-- producer holds stays on the list: its claim marks it.
create or replace function mark_some() returns boolean
language plpgsql as $$
declare
  deadline timestamptz := clock_timestamp() + interval '300 ms';
  part to_mark;
  held uuid[];
begin
  for part in select * from to_mark order by turn loop
    if clock_timestamp() > deadline then
      return false;
    end if;
    held := array(select id from job where id = any(part.ids) and coalesce_on is not null
                  except select * from (select id from job where id = any(part.ids) and coalesce_on is not null
                                        for no key update skip locked) free);
    update job set restored = true where id = any(part.ids) and id <> all(held) and born_in is distinct from part.spared;
    delete from to_mark where turn = part.turn and held = '{}';
    update to_mark set ids = held where turn = part.turn and ids <> held;
  end loop;
  update database_identity set marking = false;
  return true;
end $$;

-- For the claim of a job that has a coalesce name. Gives whether it was still to be marked.
create or replace function mark_late(of_job uuid, born_in bigint) returns boolean
language plpgsql as $$
begin
  update to_mark set ids = array_remove(ids, of_job) where of_job = any(ids) and born_in is distinct from spared;
  if found then
    update job set restored = true where id = of_job;
  end if;
  return found;
end $$;

-- Take this incarnation as the database's own, and note a restore unless it is the same database with nothing lost.
-- False if that is `patient` and must wait for witnesses. The caller has the identity's lock.
create or replace function recognize(patient boolean) returns boolean
language plpgsql as $$
declare
  known database_identity := (select i from database_identity i);
  current jsonb := traits();
  changed text[] := array(select key from jsonb_each_text(current) where value <> '' and value <> known.traits ->> key);
  is_copy boolean := changed && '{cluster,database,table}';
begin
  if known.incarnation is null then
    insert into database_identity (incarnation, traits) values (incarnation(), current);
  elsif known.incarnation <> incarnation() then
    if patient and not is_copy and awaits_witnesses(changed <> '{}') then
      return false;
    end if;
    if is_copy or changed <> '{}' and not is_vouched_for() then
      perform note_restore(incarnation());
    end if;
    update database_identity set incarnation = incarnation(), traits = current;
  end if;
  return true;
end $$;

-- False until a restore is complete and its jobs are marked. Those enqueued after it are spared.
create or replace function is_recognized() returns boolean
language plpgsql as $$
begin
  perform from database_identity where incarnation = incarnation() and not marking;
  if found then
    return true;
  elsif is_half_restored() or not pg_try_advisory_xact_lock(hashtextextended('surefoot.identity', 0)) then
    return false;
  end if;
  return case when recognize(patient => true) then mark_some() else false end;
end $$;

create or replace function take_identity() returns void
language plpgsql as $$
begin
  if is_half_restored() then
    perform refuse('a restore of this database is under way, or has failed: let it finish first');
  end if;
  perform pg_advisory_xact_lock(hashtextextended('surefoot.identity', 0));
  perform recognize(patient => false);
  delete from to_mark;
end $$;

-- For a restore that left no trace. Workers claim nothing until they have marked the jobs.
create or replace function quarantine() returns bigint
language plpgsql as $$
begin
  perform take_identity();
  return note_restore(null);
end $$;

-- For a move that lost nothing. Jobs that are already held stay so.
create or replace function lift_quarantine() returns void
language plpgsql as $$
begin
  perform take_identity();
  update database_identity set restored_at = null, marking = false;
  update job j set restored = false from runnable() u where j.id = any(array[u.id]) and j.restored;
end $$;

select allow('{admin}', 'quarantine', 'lift_quarantine'), allow('{producer,task}', 'restore_signs');
