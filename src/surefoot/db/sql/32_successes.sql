-- Runs that succeed. Each function acts only on the `running` row that has the run's token.

-- Pass on what these successful runs held or owed.
create or replace function after_success(ids uuid[]) returns void
language plpgsql as $$
begin
  delete from permit where job_id = any(ids);
  if found then
    perform wake('ready');
  end if;
  perform let_go(ids);
end $$;

-- Store the results of whole bundles, each joined in the order of its ids. Gives the bundles that were no longer whole.
create or replace function succeed_bundles(ids uuid[], tokens bigint[], results text[]) returns text[]
language plpgsql as $$
declare
  moment timestamptz := clock_timestamp();
  bundle running;
  missed text[] := '{}';
begin
  for n in 1..cardinality(ids) loop
    delete from running where id = ids[n] and token = tokens[n] and others is not null returning * into bundle;
    if not found then
      missed := missed || ids[n]::text;
      continue;
    end if;
    insert into outcome (id, token, started_at, finished_at, attempts, state, result)
    select unnest(bundle.id || bundle.others), bundle.token, bundle.started_at, moment, bundle.attempt, 'succeeded',
           string_to_table(results[n], chr(30), 'null')::json;
    insert into ended (at, state, kind, ids) values (moment, 'succeeded', bundle.kind, bundle.id || bundle.others);
    if not bundle.plain then
      perform after_success(bundle.id || bundle.others);
    end if;
  end loop;
  return missed;
end $$;

-- Store results for jobs that have a row of their own, and give the ids of the others.
create or replace function store_results(ids uuid[], tokens bigint[], results text[]) returns uuid[]
language plpgsql as $$
declare
  moment timestamptz := clock_timestamp();
  stored uuid[];
  awaited uuid[];
begin
  with over as (
    delete from running r using unnest(ids, tokens, results) u (id, token, result)
    where r.id = any(array[u.id]) and r.token = u.token and r.others is null
    returning r.id, r.token, r.started_at, r.attempt, r.plain, r.kind, u.result
  ), recorded as (
    insert into outcome (id, token, started_at, finished_at, attempts, state, result)
    select id, token, started_at, moment, attempt, 'succeeded', nullif(result, 'null')::json from over
  ), listed as (
    insert into ended (at, state, kind, ids) select moment, 'succeeded', kind, array_agg(id) from over group by kind
  )
  select array_agg(id), array_agg(id) filter (where not plain) into stored, awaited from over;

  if awaited is not null then
    perform after_success(awaited);
  end if;
  if cardinality(stored) = cardinality(ids) then
    return '{}';
  end if;
  return array(select unnest(ids) except all select unnest(stored));
end $$;

-- Gives the ids of the runs that were stale.
create or replace function succeed(ids uuid[], tokens bigint[], results text[]) returns text[]
language plpgsql as $$
declare
  missed uuid[] := store_results(ids, tokens, results);
  refused text[] := '{}';
  run record;
begin
  if missed = '{}' then
    return refused;
  end if;
  perform unbundle_running(missed);
  -- `is true` makes `in` a hash lookup, where a join would be a nested loop.
  select array_agg(id), array_agg(token), array_agg(result) into ids, tokens, results
  from unnest(ids, tokens, results) u (id, token, result) where id in (select unnest(missed)) is true;
  missed := store_results(ids, tokens, results);
  for run in
    select * from unnest(ids, tokens, results) u (id, token, result)
    where id in (select unnest(missed)) is true order by id
  loop
    if reopen(run.id, run.token) then
      perform finish_with(run.id, run.result::json);
    elsif not exists (select from outcome where id = run.id and token = run.token and state = 'succeeded') then
      refused := refused || run.id::text;
    end if;
  end loop;
  return refused;
end $$;

-- The last statement of a transactional run. Its commit is sent along, so a refusal must be an error.
-- Tokens can be guessed, so the run also shows its worker's id, which other sessions of its role cannot learn.
create or replace function complete(of_job uuid, run_token bigint, claimer bigint, result text, progress text)
returns void
language plpgsql as $$
begin
  if enclosing_job() is distinct from of_job then
    perform refuse('the task ended the transaction of ctx.conn itself: use ctx.conn.transaction() for a savepoint');
  end if;
  perform check_acted_for(of_job);
  if exists (select from running where id = of_job and worker_id = claimer)
     and not exists (select from cancellation where id = of_job) then
    if progress is not null then
      perform save_progress(array[of_job], array[run_token], array[progress]);
    end if;
    if store_results(array[of_job], array[run_token], array[result]) = '{}' then
      return;
    end if;
  end if;
  raise sqlstate 'SF412' using message = format('this run of job %s was cancelled, or has lost the job', of_job);
end $$;

create or replace function save_progress(ids uuid[], tokens bigint[], progress text[]) returns void
language plpgsql as $$
begin
  insert into event (job_id, at, attempt, progress)
  select u.id, clock_timestamp(), r.attempt, u.value::json::text
  from unnest(ids, tokens, progress) u (id, token, value)
  cross join lateral (select attempt from run_of(u.id) where token = u.token offset 0) r;
end $$;

select allow('{worker}', 'succeed_bundles', 'succeed', 'save_progress'), allow('{worker,task}', 'complete');
