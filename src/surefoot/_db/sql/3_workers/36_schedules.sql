-- Workers work out the ticks of the schedules in their own code; the database lets each tick fire once.

-- A schedule that is new, changed or back starts from now. One that has left the app is no longer listed.
create or replace function declare_schedules(app_path text, schedules json) returns void
language plpgsql as $$
begin
  update schedule set retired = true
  where app = app_path and name <> all(array(select s ->> 'name' from json_array_elements(schedules) s));
  insert into schedule as s (name, app, expression, tz, kind, declared_at)
  select name, app_path, expression, tz, kind, clock_timestamp()
  from json_to_recordset(schedules) as d (name text, expression text, tz text, kind text)
  on conflict (name) do update
  set app = app_path, expression = excluded.expression, tz = excluded.tz, kind = excluded.kind, retired = false,
      declared_at = case when s.retired or (s.expression, s.tz) <> (excluded.expression, excluded.tz)
                         then excluded.declared_at else s.declared_at end;
end $$;

create or replace function list_schedules()
returns table (name text, expression text, tz text, kind text, fired_at timestamptz, since timestamptz, now timestamptz)
language plpgsql as $$
begin
  return query
  select s.name, s.expression, s.tz, s.kind, s.fired_at, greatest(s.declared_at, s.fired_at), clock_timestamp()
  from schedule s where not s.retired order by s.name;
end $$;

-- Firing covers every tick up to now, so ticks that were missed collapse into one job. While an open transaction
-- holds the job's coalesce name, the tick stays due.
create or replace function fire(
  schedule_name text, tick timestamptz, options json, payloads text,
  out job_id text, out covered timestamptz, out now timestamptz)
language plpgsql as $$
begin
  now := clock_timestamp();
  if tick <= now and may_act() then
    begin
      if options -> 0 ->> 'coalesce_on' is not null then
        set local lock_timeout = '2ms';
      end if;
      update schedule set fired_at = now where name = schedule_name and (fired_at < tick) is not false;
      if found then
        job_id := enqueue_many(options, payloads);
        update job set restored = true where id = job_id::uuid and tick <= (select restored_at from database_identity);
      end if;
    exception when lock_not_available then
      job_id := null;
    end;
  end if;
  covered := (select fired_at from schedule where name = schedule_name);
end $$;

select allow('{worker}', 'fire'), allow('{worker,admin}', 'list_schedules');
