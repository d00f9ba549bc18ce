-- Durable calls. Each may be sent again after a lost answer, and each gives false or null to a run that must stop.

-- Whether a run still has its job, and keeps it until this transaction ends.
create or replace function holds(of_job uuid, run_token bigint) returns boolean
language plpgsql as $$
begin
  perform commit_durably() from job where id = of_job for key share;
  return exists (select from running where token = run_token and of_job = any(ids));
end $$;

create or replace function may_go_on(of_job uuid, run_token bigint) returns boolean
language plpgsql as $$
begin
  return holds(of_job, run_token) and not (select cancelled from job where id = of_job);
end $$;

-- A call's state and value, as a run is given them.
create or replace function ending_of(s step, out state text, out value text)
language sql immutable
begin atomic
  select case when s.state = 'failed' and s.value is null and s.cut_by is not null then 'cut' else s.state::text end,
         coalesce(s.value::text, s.error, case when s.state = 'failed' then s.cut_by::text end);
end;

-- A call that ended with no position, as a `once` that a person resolved does, gets the next one.
create or replace function number_steps(of_job uuid) returns void
language plpgsql as $$
begin
  update step s set position = n.position + (select coalesce(max(m.position), 0) from step m where m.job_id = of_job)
  from (select u.name, u.turn, row_number() over (order by u.finished_at, u.name, u.turn) as position from step u
        where u.job_id = of_job and u.position is null and (u.state = 'done' or u.state = 'failed' and u.call <> 'step')
       ) n
  where s.job_id = of_job and s.name = any(array[n.name]) and s.turn = n.turn and s.position is null;
end $$;

create or replace function load_steps(of_job uuid)
returns table (name text, turn integer, call text, state text, value text,
               "position" integer, inside text, depth integer, elapsed float8,
               blamed boolean, passed boolean, guessed boolean, timeouts float8[], tries integer, wakes_in float8,
               spent integer)
language plpgsql as $$
begin
  perform number_steps(of_job);
  return query
  select s.name, s.turn, s.call::text, e.state, e.value, s.position, s.inside, s.depth, s.elapsed,
         s.blamed, s.passed, s.guessed,
         case when s.timeouts is not null then array(
           select seconds + epoch(s.started_at) - epoch(clock_timestamp()) from unnest(s.timeouts) seconds) end,
         s.tries, case when s.call = 'step' then epoch(s.wake_at) - epoch(clock_timestamp()) end,
         (select j.spent from job j where j.id = of_job)
  from step s, ending_of(s) e where s.job_id = of_job;
end $$;

-- Gives whether the call may be made, which it may not if it could have been before a restore.
create or replace function set_marker(of_job uuid, run_token bigint, step_name text) returns boolean
language plpgsql as $$
begin
  if not may_go_on(of_job, run_token) then
    return null;
  end if;
  insert into step (job_id, name, turn, call, state, started_at)
  values (of_job, step_name, 0, 'once', 'open', clock_timestamp())
  on conflict (job_id, name, turn) do update
  set call = 'once', state = 'open', started_at = excluded.started_at, finished_at = null, position = null,
      error = null, passed = false, wake_at = null
  where step.state = 'failed' or step.state = 'open' and step.call = 'step';
  return not (select restored from job where id = of_job);
end $$;

-- Store a step's value or, given none, how it failed, which clears its marker. From the run that made the job
-- uncertain, this settles it.
create or replace function close_step(
  of_job uuid, run_token bigint, step_name text, content text, failure json, seconds float8, its_place step_place)
returns boolean
language plpgsql as $$
declare
  moment timestamptz := clock_timestamp();
  began timestamptz := moment - make_interval(secs => seconds);
  next_try timestamptz := moment + make_interval(secs => (failure ->> 'pause')::float8);
  current boolean := holds(of_job, run_token);
begin
  if not current then
    perform lock_jobs(array[of_job]);
    perform from outcome o
    join step s on s.job_id = of_job and s.name = step_name and s.call = 'once' and s.state = 'open'
    where o.id = of_job and o.token = run_token and o.state::text = 'uncertain';
    if not found then
      return false;
    end if;
  end if;

  insert into step (job_id, name, turn, call, state, started_at, finished_at, value, position, inside, depth, elapsed)
  values (of_job, step_name, 0, 'step',
          case when content is not null then 'done' when next_try is null then 'failed' else 'open' end::step_state,
          began, moment, content::json, its_place.position, its_place.inside, its_place.depth, its_place.elapsed)
  on conflict (job_id, name, turn) do update
  set (state, finished_at, value, position, inside, depth, elapsed) =
        (excluded.state, moment, excluded.value, its_place.position, its_place.inside, its_place.depth, its_place.elapsed),
      (error, passed, wake_at, running_since, running_token) = (null, false, null, null, null),
      call = case when content is null then 'step' else step.call end,
      started_at = case step.call when 'once' then step.started_at else began end
  where step.state <> 'done';

  if failure is not null then
    update step set
      error = failure ->> 'error', passed = (failure ->> 'is_last')::boolean, tries = (failure ->> 'tries')::integer,
      wake_at = next_try,
      failures = case when failures -> -1 ->> 'id' = failure ->> 'id' then failures else
        coalesce(case when jsonb_array_length(failures) < 100 then failures else failures - 0 end, '[]')
        || jsonb_build_object('id', failure ->> 'id', 'number', coalesce((failures -> -1 ->> 'number')::integer, 0) + 1,
                              'start', epoch(began) - epoch(born), 'end', epoch(moment) - epoch(born),
                              'error', failure ->> 'summary') end
    from (select created_at as born from job where id = of_job) j
    where job_id = of_job and name = step_name and turn = 0 and state <> 'done';
    insert into timer select next_try, 'resume', array[of_job] where next_try > moment;
  end if;

  if not current and reopen(of_job, run_token) then
    perform requeue_reopened(of_job);
  end if;
  return current;
end $$;

-- Store the values of many jobs' steps in one commit, and give those that it has stored. It waits for
-- no job: one that is locked or lost, or whose step is on record already, is left to `close_step`.
create or replace function close_steps(given json) returns table (of_job text, run_token bigint, step_name text)
language plpgsql as $$
declare
  moment timestamptz := clock_timestamp();
  locked uuid[] := array(
    select id from job where id = any(array(select (g ->> 0)::uuid from json_array_elements(given) g))
    for key share skip locked);
begin
  perform commit_durably();
  return query
  with held as materialized (
    select (g ->> 0)::uuid as id, (g ->> 1)::bigint as token, g ->> 2 as name, g from jsonb_array_elements(given::jsonb) g
    where (g ->> 0)::uuid = any(locked)
      and (select (g ->> 0)::uuid = any(r.ids) from running r where r.token = (g ->> 1)::bigint)
  ), stored as (
    insert into step as s (job_id, name, turn, call, state, started_at, finished_at, value, position, inside, depth, elapsed)
    select id, name, 0, 'step', 'done', moment - make_interval(secs => (g ->> 4)::float8), moment,
           (g ->> 3)::json, (g ->> 5)::integer, g ->> 6, (g ->> 7)::integer, (g ->> 8)::float8
    from held on conflict do nothing returning s.job_id, s.name
  )
  select h.id::text, h.token, h.name from stored s join held h on (h.id, h.name) = (s.job_id, s.name);
end $$;

-- For the timeline alone, so it waits for no disk and changes nothing that a replay reads.
create or replace function note_running(of_job uuid, run_token bigint, step_name text, seconds float8) returns void
language plpgsql as $$
declare
  began timestamptz := clock_timestamp() - make_interval(secs => seconds);
begin
  if holds(of_job, run_token) then
    insert into step (job_id, name, turn, call, state, started_at, running_since, running_token)
    values (of_job, step_name, 0, 'step', 'open', began, began, run_token)
    on conflict (job_id, name, turn) do update set running_since = began, running_token = run_token
    where step.state <> 'done' and (step.finished_at > began) is not true;
    set local synchronous_commit = off;
  end if;
end $$;

-- A replay raises the error of a step that is passed, and calls any other that failed again.
create or replace function mark_passed(of_job uuid, run_token bigint, names json, is_passed boolean) returns void
language plpgsql as $$
begin
  if holds(of_job, run_token) then
    update step set passed = is_passed
    where job_id = of_job and name = any(array(select json_array_elements_text(names))) and error is not null;
  end if;
end $$;

-- Note the steps in which a run has failed, in place of those of the failure before.
create or replace function blame_steps(of_job uuid, run_token bigint, names json) returns void
language plpgsql as $$
begin
  if holds(of_job, run_token) then
    update step set blamed = false where job_id = of_job and blamed;
    insert into step (job_id, name, turn, call, state, started_at, finished_at, blamed)
    select of_job, name, 0, 'step', 'failed', statement_timestamp(), statement_timestamp(), true
    from json_array_elements_text(names) name
    on conflict (job_id, name, turn) do update set blamed = true;
  end if;
end $$;

-- For a job that has got past its last failure. The backoff goes by the attempts spent, so that starts again too.
create or replace function restore_attempts(of_job uuid, run_token bigint, guessed_at text, its_turn integer)
returns void
language plpgsql as $$
begin
  perform lock_jobs(array[of_job]);
  if holds(of_job, run_token) then
    update job set spent = 0 where id = of_job;
    update step set guessed = true where job_id = of_job and name = guessed_at and turn = its_turn;
    update step set blamed = false where job_id = of_job and blamed;
  end if;
end $$;

create or replace function last_open_child(of_job uuid, step_name text, up_to integer) returns integer
language plpgsql as $$
begin
  return (select position from child c
          where parent_id = of_job and step = step_name and position <= up_to
            and (select state <> 'uncertain' from outcome where id = c.id) is not true
          order by position desc limit 1);
end $$;

-- Goes on from the child that was last found open, so that all the looks at a large family add up to two passes.
create or replace function children_have_ended(of_job uuid, step_name text) returns boolean
language plpgsql as $$
declare
  known integer := (select open_child from step where job_id = of_job and name = step_name and turn = 0);
  found_open integer := coalesce(last_open_child(of_job, step_name, known),
                                 last_open_child(of_job, step_name, 2147483647));
begin
  if found_open is distinct from known then
    update step set open_child = found_open where job_id = of_job and name = step_name and turn = 0;
  end if;
  return found_open is null;
end $$;

-- When the last child of a `gather` ended, if all have.
create or replace function children_ended_at(s step) returns timestamptz
language plpgsql as $$
begin
  if not children_have_ended(s.job_id, s.name) then
    return null;
  end if;
  return (select coalesce(max((select o.finished_at from outcome o where o.id = c.id)), s.started_at)
          from child c where c.parent_id = s.job_id and c.step = s.name);
end $$;

-- What a suspended job waits for: any of these signals or limits, this time, or the end of so many children.
create or replace function waits_of(of_job uuid, steps text[]) returns json
language plpgsql stable as $$
begin
  return (
    select json_build_object(
      'signals', coalesce(json_agg(distinct name) filter (
        where call = 'wait_for' and (select true from signal g where g.job_id = of_job and g.name = s.name limit 1) is null
      ), '[]'),
      'limits', to_json(array(select distinct limit_name from limit_waiter where job_id = of_job and step = any(steps))),
      'until', min(wake_at),
      'children', coalesce(sum((
        select count(*) from child c where s.call = 'gather' and c.parent_id = of_job and c.step = s.name
          and (select o.state <> 'uncertain' from outcome o where o.id = c.id) is not true)), 0))
    from step s where job_id = of_job and name = any(steps) and state = 'open');
end $$;

-- Queue those of these locked jobs that wait for something that has come, or whose wait a failover has forgotten.
create or replace function resume(ids uuid[]) returns void
language plpgsql as $$
declare
  woken uuid[];
begin
  with gone as (
    delete from waiting w where id = any(ids) and (
      select count(*) = 0 or bool_or(s.wake_at <= clock_timestamp()
        or s.call = 'wait_for' and (select true from signal where job_id = w.id and name = s.name limit 1)
        or s.call = 'acquire' and may_ask_again(w.id, s.name)
        or s.call = 'gather' and children_have_ended(w.id, s.name))
      from step s where s.job_id = w.id and s.name = any(w.steps) and s.state = 'open')
    returning id
  )
  select array_agg(id) into woken from gone;
  if woken is not null then
    -- Room that is reserved for a job is lost while it queues.
    perform requeue(woken, array(select job_id from limit_waiter where job_id = any(woken) and state = 'called'));
  end if;
end $$;

-- Begin a `sleep` or a `wait_for`, or look at it again. It is 'open' while the job must wait, and 'failed' if it
-- timed out. Given no position at which to end, it only begins.
create or replace function await_step(
  of_job uuid, run_token bigint, step_name text, step_turn integer, how step_call, seconds float8, its_place step_place,
  out state text, out value text)
language plpgsql as $$
declare
  moment timestamptz := clock_timestamp();
  s step;
begin
  if not may_go_on(of_job, run_token) then
    return;
  end if;
  insert into step (job_id, name, turn, call, state, started_at, wake_at)
  values (of_job, step_name, step_turn, how, 'open', moment, moment + make_interval(secs => seconds))
  on conflict do nothing returning * into s;
  if s.wake_at > moment then
    insert into timer values (s.wake_at, 'resume', array[of_job]);
  end if;
  select * into s from step where job_id = of_job and name = step_name and turn = step_turn for update;

  if how = 'step' then  -- a backoff, which `close_step` has begun
    state := case when s.wake_at > moment then 'open' else 'done' end;
    return;
  end if;
  if s.state = 'open' and its_place.position is not null then
    if how = 'wait_for' then
      delete from signal g where job_id = of_job and name = step_name and seq = (
        select min(seq) from signal where job_id = of_job and name = step_name and (sent_at > s.wake_at) is not true)
      returning g.value into s.value;
    end if;
    s.state := case when s.value is not null then 'done'
                    when (s.wake_at <= moment) is not true then 'open'
                    when how = 'sleep' and s.cut_by is null then 'done' else 'failed' end;
    update step set state = s.state, value = s.value, finished_at = moment,
                    position = its_place.position, depth = its_place.depth, elapsed = its_place.elapsed
    where job_id = of_job and name = step_name and turn = step_turn and s.state <> 'open';
  end if;
  select * into state, value from ending_of(s);
end $$;

-- Store the seconds left of each `asyncio.timeout` around a wait that has begun. The first to run out ends the wait.
create or replace function limit_wait(of_job uuid, run_token bigint, step_name text, step_turn integer, seconds float8[])
returns void
language plpgsql as $$
declare
  moment timestamptz := clock_timestamp();
  soonest float8 := (select min(x) from unnest(seconds) x);
  deadline timestamptz := moment + make_interval(secs => least(soonest, 1e10));
begin
  if holds(of_job, run_token) then
    update step set timeouts = array(select x + epoch(moment) - epoch(started_at) from unnest(seconds) x),
                    wake_at = least(wake_at, deadline),
                    cut_by = case when (wake_at <= deadline) is not true then array_position(seconds, soonest) - 1 end
    where job_id = of_job and name = step_name and turn = step_turn and state = 'open' and timeouts is null;
    insert into timer values (deadline, 'resume', array[of_job]);
  end if;
end $$;

-- In how many seconds each of these waits, as pairs of name and turn, can end. For one that can already, that is
-- negative, and tells which came first. One that has no time and whose cause has not come is left out.
create or replace function due_waits(of_job uuid, waits json) returns table (name text, turn integer, seconds float8)
language plpgsql as $$
declare
  moment timestamptz := clock_timestamp();
begin
  return query
  with timed as materialized (
    select s.name, s.turn, least(s.wake_at, case s.call
      when 'wait_for' then (
        select least(g.sent_at, moment) from signal g where g.job_id = of_job and g.name = s.name order by g.seq limit 1)
      when 'acquire' then case when may_ask_again(of_job, s.name) then least(s.started_at, moment) else (
        select greatest(l.due, moment) + interval '20 ms' from limit_waiter x join limit_line l on l.bucket = any(array[x.bucket])
        where x.job_id = of_job and x.step = s.name) end
      when 'gather' then (select least(ended, moment) from children_ended_at(s) ended where ended is not null)
      end) as at
    from json_array_elements(waits) w
    join step s on s.job_id = of_job and s.name = any(array[w ->> 0]) and s.turn = (w ->> 1)::integer
  )
  select t.name, t.turn, epoch(t.at) - epoch(moment) from timed t where t.at is not null;
end $$;

-- A job is resumed by the names that it waits for, so a wait that its task has cancelled must not share one.
create or replace function drop_waits(of_job uuid, run_token bigint, waits json) returns void
language plpgsql as $$
begin
  if holds(of_job, run_token) then
    delete from step s using json_array_elements(waits) w
    where s.job_id = of_job and s.name = any(array[w ->> 0]) and s.turn = (w ->> 1)::integer and s.state = 'open';
  end if;
end $$;

create or replace function store_signal(id uuid, name text, value text) returns boolean
language plpgsql as $$
declare
  content json := checked_json('the signal''s value', coalesce(value, 'null'));
begin
  if name is null or not is_name(name) then
    perform refuse('a signal''s name must be 1 to 200 characters, with no control characters');
  end if;
  if not exists (select from job j where j.id = store_signal.id) then
    raise sqlstate 'SF404' using message = format('there is no job %s', id);
  end if;
  if (select o.state = 'succeeded' from outcome o where o.id = store_signal.id) then
    return false;
  end if;
  if (select j.payload is null from job j where j.id = store_signal.id) then
    raise sqlstate 'SF410' using message = format('job %s has ended and its content has been erased', id);
  end if;
  perform check_content_for(array[id], 'the signal''s value', content);
  insert into signal (job_id, name, sent_at, value) values (id, name, clock_timestamp(), content);
  insert into timer values (clock_timestamp(), 'resume', array[id]);
  perform wake('due');
  return true;
end $$;

create or replace function signal(id uuid, name text, value anycompatible default 'null'::text) returns boolean
language plpgsql as $$
begin
  return store_signal(id, name, as_plain(value::text));
end $$;

select allow('{worker}', 'holds', 'load_steps', 'set_marker', 'close_step', 'close_steps', 'blame_steps',
             'restore_attempts', 'mark_passed', 'note_running', 'await_step', 'limit_wait', 'due_waits', 'drop_waits'),
       allow('{producer}', 'signal', 'waits_of');
