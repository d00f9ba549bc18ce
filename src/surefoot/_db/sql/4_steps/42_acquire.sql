-- `ctx.acquire`: taking a cost from a limit's rate, first come first served.
--
-- A cost is counted only when a running job takes it, so jobs that wake late cannot exceed the rate together. Until
-- then it waits in its bucket's line. When there is room for the first waiter it is *called*: its cost is reserved, and
-- its job is resumed. A line changes only under its bucket's lock, which claims take too.

-- A limit as a running worker's task declares it, if one does, so that starts and costs go by the same definition.
create or replace function published_limit(given task_limit) returns task_limit
language plpgsql stable as $$
begin
  return coalesce((
    select l from task_limit l join task t on t.kind = any(array[l.kind])
    where l.name = given.name and l.rate is not null and exists (select from worker_task w where w.kind = l.kind)
    order by t.published_at desc limit 1), given);
end $$;

create or replace function reserved_in(of_bucket uuid) returns numeric
language plpgsql stable as $$
begin
  return (select coalesce(sum(cost), 0) from limit_waiter where bucket = of_bucket and state = 'called');
end $$;

create or replace function first_in_line(of_bucket uuid) returns limit_waiter
language plpgsql stable as $$
begin
  return (select w from limit_waiter w where bucket = of_bucket and state = 'in_line' order by since limit 1);
end $$;

-- How many jobs of a kind may start, given the `room` in a bucket that has a line. Waiters go first, or starts could
-- starve a large cost. But one that was called may itself need a start to come back, and gets that out of its cost.
create or replace function starts_beside_line(of_bucket uuid, of_kind text, room numeric) returns numeric
language plpgsql stable as $$
begin
  return (
    select least(room, room - coalesce(sum(cost), 0) + count(*) filter (where kind = of_kind),
                 case when (first_in_line(of_bucket)).job_id is not null then
                   count(*) filter (where kind = of_kind and (select true from run_of(w.job_id)) is null) end)
    from limit_waiter w where bucket = of_bucket and state = 'called');
end $$;

-- The soonest that `needed` more will have left a bucket's window. Null if that is after `horizon`.
create or replace function freed_at(line limit_line, needed numeric, moment timestamptz, horizon timestamptz)
returns timestamptz
language plpgsql stable as $$
declare
  used numeric := counted_since(line.bucket, moment - line.period);
  goal numeric := counted_ever(line.bucket) - used + needed;
begin
  if needed > used then  -- some of it has yet to be taken
    return (select at from (select moment + line.period * ceil((needed - used) / line.rate)::float8) t (at)
            where at < horizon);
  end if;
  return (select at + line.period from start_count
          where bucket = line.bucket and at > moment - line.period and at < horizon - line.period and after >= goal
          order by at limit 1);
end $$;

-- Whether an `acquire` has nothing to gain by waiting on.
create or replace function may_ask_again(of_job uuid, step_name text) returns boolean
language plpgsql stable as $$
begin
  return (select state <> 'in_line' from limit_waiter where job_id = of_job and step = step_name) is not false;
end $$;

create or replace function is_abandoned(w limit_waiter) returns boolean
language plpgsql stable as $$
begin
  return (select true from outcome where id = w.job_id) is not null
    or (select state = 'open' from step where job_id = w.job_id and name = w.step and turn = 0) is not true;
end $$;

create or replace function is_declared_by(w limit_waiter) returns boolean
language plpgsql stable as $$
begin
  return exists (select from task_limit where kind = w.kind and name = w.limit_name and rate is not null);
end $$;

-- Free the room of called waiters that will not come, or are late. One that needs a start under this limit cannot come
-- without a call, so it goes to the back of the line, a few times.
create or replace function release_reservations(of_bucket uuid, moment timestamptz) returns void
language plpgsql as $$
begin
  delete from limit_waiter w where bucket = of_bucket and state = 'called' and is_abandoned(w);
  update limit_waiter w set (state, since, missed) = (
    select case when again then 'in_line' else 'aside' end::waiter_state, case when again then moment else w.since end,
           w.missed + 1
    from (select w.missed < 3 and is_declared_by(w)) t (again))
  where bucket = of_bucket and state = 'called' and called_until <= moment;
end $$;

-- Call the waiters for which a locked bucket has room, and set a timer for when it may have more.
create or replace function call_waiters(of_bucket uuid) returns void
language plpgsql as $$
declare
  most_called constant integer := 200;  -- each look at a bucket reads them all
  moment timestamptz := clock_timestamp();
  line limit_line := (select l from limit_line l where bucket = of_bucket);
  rule task_limit := published_limit(row(null, line.name, null, line.rate, line.period, null));
  room numeric;
  called integer;
  w limit_waiter;
  woken uuid[] := '{}';
  next_at timestamptz := moment;
begin
  line.rate := rule.rate;
  line.period := rule.period;
  perform release_reservations(of_bucket, moment);
  room := line.rate - counted_since(of_bucket, moment - line.period) - reserved_in(of_bucket);
  called := (select count(*) from limit_waiter where bucket = of_bucket and state = 'called');

  for w in select * from limit_waiter where bucket = of_bucket and state = 'in_line' order by since limit 1000 loop
    if is_abandoned(w) then
      delete from limit_waiter where job_id = w.job_id and step = w.step;
      continue;
    elsif w.cost > line.rate  -- which has been lowered: the job is told when it asks
       or (select true from waiting j join pause p on p.queue = j.queue where j.id = w.job_id) then
      w.state := 'aside';
    elsif w.cost > room then
      next_at := freed_at(line, w.cost - room, moment, 'infinity');
      exit;
    elsif called >= most_called then
      next_at := moment + interval '50 ms';
      exit;
    else
      w.state := 'called';
      room := room - w.cost;
      called := called + 1;
    end if;
    -- More time after each miss, so that even the busiest workers get to it.
    update limit_waiter set state = w.state, called_until = moment + interval '5 s' * 2 ^ least(missed, 6)
    where job_id = w.job_id and step = w.step;
    woken := woken || w.job_id;
  end loop;

  next_at := least(case when (first_in_line(of_bucket)).job_id is not null then next_at end,
                   (select min(called_until) from limit_waiter where bucket = of_bucket and state = 'called'));
  insert into timer select * from timers(moment, 'resume', woken);
  if next_at is null then
    delete from limit_line where bucket = of_bucket;
  elsif (line.due > moment and line.due <= next_at) is not true then
    update limit_line set due = next_at where bucket = of_bucket;
    insert into timer values (next_at, 'resume', array[of_bucket]);
  end if;
  perform wake('due');
end $$;

-- For `advance`: the subjects of timers to resume are jobs, or the buckets of lines.
create or replace function move_lines(subjects uuid[]) returns void
language plpgsql as $$
declare
  one uuid;
begin
  for one in select bucket from limit_line where bucket = any(subjects) loop
    if not pg_try_advisory_xact_lock(uuid_hash_extended(one, 0)) then
      insert into timer values (clock_timestamp() + interval '20 ms', 'resume', array[one]);
    elsif exists (select from limit_line where bucket = one) then
      perform call_waiters(one);
    end if;
  end loop;
end $$;

-- Have a worker look at these lines now.
create or replace function review_lines(buckets uuid[]) returns void
language plpgsql as $$
begin
  insert into timer select * from timers(clock_timestamp(), 'resume', buckets);
  if found then
    perform wake('due');
  end if;
end $$;

-- Put a waiter in line: at the back, or at the place that it had. Gives it as it then is.
create or replace function join_line(w limit_waiter, rule task_limit) returns limit_waiter
language plpgsql as $$
declare
  has_news boolean;
begin
  insert into limit_line as l (bucket, name, rate, period) values (w.bucket, rule.name, rule.rate, rule.period)
  on conflict (bucket) do update set rate = rule.rate, period = rule.period
  where (l.rate, l.period) <> (rule.rate, rule.period);
  has_news := found;
  if w.state is distinct from 'in_line' then
    w.state := 'in_line';
    w.total := coalesce(
      (select total - cost from limit_waiter
       where bucket = w.bucket and state = 'in_line' and since > w.since order by since limit 1),
      (select total from limit_waiter where bucket = w.bucket and state = 'in_line' order by since desc limit 1) + w.cost,
      w.cost);
    insert into limit_waiter select w.*
    on conflict (job_id, step) do update set (state, total, token) = (w.state, w.total, w.token);
    has_news := has_news or (first_in_line(w.bucket)).since = w.since;
  end if;
  if has_news or (select due <= clock_timestamp() from limit_line where bucket = w.bucket) then
    perform call_waiters(w.bucket);
  end if;
  return (select x from limit_waiter x where job_id = w.job_id and step = w.step);
end $$;

-- About how many seconds a waiter has left, or null if more than `most`.
create or replace function wait_left(w limit_waiter, most interval) returns float8
language plpgsql as $$
declare
  moment timestamptz := clock_timestamp();
  line limit_line := (select l from limit_line l where bucket = w.bucket);
  head limit_waiter := first_in_line(w.bucket);
  needed numeric := greatest(w.total - head.total, 0) + head.cost + reserved_in(w.bucket)
    + counted_since(w.bucket, moment - line.period) - line.rate;
begin
  if w.state = 'called' then
    return 0;
  end if;
  return epoch(case when needed > 0 then freed_at(line, needed, moment, moment + most) else least(line.due, moment + most) end)
    - epoch(moment);
end $$;

-- Begin an `acquire`, or look at it again, as `await_step` does. While it is 'open', `wakes_in` is set if the wait is
-- within a second. It is 'refused', with the rate as its value, if the cost can never fit.
create or replace function acquire(
  of_job uuid, run_token bigint, step_name text, given task_limit, amount numeric, its_place step_place,
  out state text, out value text, out wakes_in float8)
language plpgsql as $$
#variable_conflict use_column
declare
  rule task_limit := published_limit(given);
  its_bucket uuid := bucket_of(rule, tenant_digest((select tenant from job where id = of_job)));
  may_end boolean := its_place.position is not null;
  is_new boolean;
  may_take boolean;
  s step;
  w limit_waiter;
begin
  if not may_go_on(of_job, run_token) then
    return;
  elsif amount > rule.rate then
    select 'refused', rule.rate into state, value;
    return;
  end if;
  insert into step (job_id, name, turn, call, state, started_at)
  values (of_job, step_name, 0, 'acquire', 'open', clock_timestamp()) on conflict do nothing;
  is_new := found;
  select * into s from step where job_id = of_job and name = step_name and turn = 0 for update;
  if s.state = 'open' then
    perform pg_advisory_xact_lock(uuid_hash_extended(its_bucket, 0));
    select * into w from limit_waiter where job_id = of_job and step = step_name;
    if found and (is_new or (w.bucket, w.cost) <> (its_bucket, amount)) then  -- a forgotten call's, or other code's
      delete from limit_waiter where job_id = of_job and step = step_name;
      perform review_lines(array[w.bucket]);
      w := null;
    end if;
    if w.job_id is null then
      w := row(of_job, step_name, its_bucket, rule.name, (select kind from job where id = of_job), amount, 0,
               clock_timestamp(), run_token, null, null, 0);
    elsif w.state = 'called' and w.token <> run_token and is_declared_by(w) then  -- its start is paid out of its cost
      perform uncount_starts(its_bucket, rule.period, (select started_at from running where token = run_token), 1);
      update limit_waiter set token = run_token where job_id = of_job and bucket = its_bucket;
    end if;
    w.token := run_token;

    may_take := amount = 0 or coalesce(w.state = 'called', not exists (select from limit_line where bucket = its_bucket))
      and counted_since(its_bucket, clock_timestamp() - rule.period) + amount <= rule.rate;
    if amount > 0 and not (may_take and (may_end or w.state is not null)) then
      w := join_line(w, rule);
      may_take := w.state = 'called';
    end if;

    if may_end and (may_take or s.wake_at <= clock_timestamp()) then
      delete from limit_waiter where job_id = of_job and step = step_name;
      if not may_take then
        perform review_lines(array[its_bucket]);
      elsif w.state is not null and (first_in_line(its_bucket)).job_id is null and reserved_in(its_bucket) = 0 then
        delete from limit_line where bucket = its_bucket;
      end if;
      perform count_in(its_bucket, rule.period, amount) where may_take and amount > 0;
      update step set state = case when may_take then 'done' else 'failed' end::step_state,
                      finished_at = clock_timestamp(), position = its_place.position, depth = its_place.depth,
                      elapsed = its_place.elapsed
      where job_id = of_job and name = step_name and turn = 0 returning * into s;
    else
      wakes_in := case when amount = 0 then 0 else wait_left(w, '1 s') end;
    end if;
  end if;
  select e.state, e.value into state, value from ending_of(s) e;
end $$;

select allow('{worker}', 'acquire');
