-- Runs that succeed. Each function acts only on the `running` row that has the run's token.

-- Store the results of runs with one token, joined by chr(30). Gives the ids of those that had lost their job
-- as `missed`, and of those whose end a lock or a parent may be waiting for as `awaited`.
create or replace function store_results(run_token bigint, ids uuid[], results text, out missed uuid[], out awaited uuid[])
language plpgsql as $$
declare
  r running := release_runs(run_token, ids);
  moment timestamptz := clock_timestamp();
begin
  missed := case when r.ids = ids then '{}' else array(select unnest(ids) except select unnest(r.ids)) end;
  if r.ids <> '{}' then
    with stored as (
      insert into outcome (id, token, started_at, finished_at, attempts, state, result)
      select id, run_token, r.started_at, moment, r.attempt, 'succeeded', result::json
      from (select unnest(ids) as id, string_to_table(results, chr(30), 'null') as result) given where id <> all(missed)
    ), counted as (
      insert into tally (jobs, state, kind, queue) values (cardinality(r.ids), 'succeeded', r.kind, r.own_queue)
    )
    insert into retention_queue (at, state, kind, ids) values (moment, 'succeeded', r.kind, r.ids);
    awaited := case when not r.plain then r.ids end;
  end if;
end $$;

-- `store_results` for each token. A result that comes late still counts if it clears up a doubt. Gives the ids of the
-- runs that were stale.
create or replace function succeed(tokens bigint[], ids text[], results text[]) returns text[]
language plpgsql as $$
declare
  stored record;
  awaited uuid[];
  late record;
  stale text[] := '{}';
begin
  for n in 1..cardinality(tokens) loop
    stored := store_results(tokens[n], ids[n]::uuid[], results[n]);
    awaited := awaited || stored.awaited;
    continue when stored.missed = '{}';
    for late in
      select * from unnest(ids[n]::uuid[], string_to_array(results[n], chr(30))) u (id, result)
      where id = any(stored.missed) order by id
    loop
      if reopen(late.id, tokens[n]) then
        perform finish_with(late.id, late.result::json);
      elsif not exists (select from outcome where id = late.id and token = tokens[n] and state = 'succeeded') then
        stale := stale || late.id::text;
      end if;
    end loop;
  end loop;
  if awaited is not null then
    perform release_locks(awaited, true);
  end if;
  return stale;
end $$;

-- The last statement of a transactional run. Its commit is sent along, so a refusal must be an error.
-- Tokens can be guessed, so the run also shows its worker's id, which other sessions of its role cannot learn.
-- `of_job` is the id that marks the transaction. The rest is as for `succeed`, since the run may be a batch.
create or replace function complete(of_job uuid, claimer bigint, tokens bigint[], ids text[], results text[], progress text)
returns void
language plpgsql as $$
declare
  members uuid[];
  stored record;
  awaited uuid[];
begin
  perform check_transaction_of(of_job);
  for n in 1..cardinality(tokens) loop
    members := ids[n];
    if progress is not null then
      perform save_progress(members, array_fill(tokens[n], array[cardinality(members)]),
                            array_fill(progress, array[cardinality(members)]));
    end if;
    if exists (select from running where token = tokens[n] and worker_id = claimer)
       and not exists (select from cancellation where id = any(members)) then
      stored := store_results(tokens[n], members, results[n]);
      awaited := awaited || stored.awaited;
      continue when stored.missed = '{}';
    end if;
    raise sqlstate 'SF412' using message = format('this run of job %s was cancelled, or has lost the job', of_job);
  end loop;
  if awaited is not null then
    perform release_locks(awaited, current_setting('transaction_isolation') = 'read committed');
  end if;
end $$;

create or replace function save_progress(ids uuid[], tokens bigint[], progress text[]) returns void
language plpgsql as $$
begin
  insert into event (job_id, at, attempt, progress)
  select u.id, clock_timestamp(), r.attempt, u.value::json::text
  from unnest(ids, tokens, progress) u (id, token, value)
  join running r on r.token = any(array[u.token]) and u.id = any(r.ids);
end $$;

select allow('{worker}', 'succeed', 'save_progress'), allow('{worker,task}', 'complete');
