-- Checking and storing new jobs. A `batch` is new jobs that share their options. Every way to enqueue ends in
-- `add_jobs`, except that `enqueue` itself inserts a job that is plainly new.

-- The rules for a batch from a caller, who may be any program with the right to enqueue. Each transaction pays to
-- set up the expressions that it reaches, so the rules for what few jobs have stand behind one test.
create or replace function checked_batch(b batch, of_encrypted_task boolean) returns batch
language plpgsql as $$
begin
  if is_name(b.kind) is not true then
    perform refuse('a kind must be 1 to 200 characters, with no control characters');
  elsif not is_name(b.queue) then
    perform refuse('a queue name must be 1 to 200 characters, with no control characters');
  elsif greatest(octet_length(b.tenant), octet_length(b.key), octet_length(b.lock), octet_length(b.coalesce_on)) > 16384
  then
    perform refuse('a tenant, key, lock or coalesce name may be at most 16 KiB: use a hash of it');
  elsif num_nonnulls(b.on_failure, b.trace, b.coalesce_on, b.run_at, b.expires, b.meta) > 0 then
    if not is_name(b.on_failure) or not is_name(b.trace) then
      perform refuse('on_failure and trace must be 1 to 200 characters');
    elsif b.key is not null and b.coalesce_on is not null then
      perform refuse('key and coalesce_on exclude each other: a key keeps the first arguments, and coalescing the last');
    elsif b.run_at not between '0002-01-01 00:00Z' and '9000-01-01 00:00Z' then
      perform refuse('run_at must be between the years 2 and 9000');
    elsif b.expires <= interval '0' or b.expires > interval '900 years' then
      perform refuse('expires must be a positive interval of at most 900 years');
    elsif b.meta is not null and is_sealed(b.payloads) and not is_envelope(b.meta) then
      perform refuse('the meta of %s must be sealed, since its payload is: enqueue it from Python, or pass its JSON '
                     'through surefoot.seal()', b.kind);
    end if;
  end if;
  if of_encrypted_task and has_plaintext(b.payloads) then
    perform refuse_plaintext('the payload of ' || b.kind);
  elsif session_has_run_jobs() then
    perform check_boundaries(b.kind, b.tenant, b.payloads);
  end if;
  return b;
end $$;

create or replace function checked_batches(batches batch[]) returns batch[]
language plpgsql as $$
declare
  b batch;
  jobs integer := 0;
  encrypted_kinds text[] := array(select kind from task where encrypted);
begin
  foreach b in array batches loop
    if (b.first = jobs + 1 and b.payloads <> '' and b.count = cardinality(string_to_array(b.payloads, chr(30)))
        and (b.count = 1 or b.key is null and b.coalesce_on is null)) is not true then
      perform refuse('the batches do not match their payloads: call surefoot.enqueue instead');
    end if;
    jobs := jobs + (checked_batch(b, b.kind = any(encrypted_kinds))).count;
  end loop;
  return batches;
end $$;

-- Whether this is the transaction of a run that may have happened before a restore.
create or replace function in_restored_run() returns boolean
language sql stable
return current_setting('surefoot.restored', true) is not distinct from 'on';

create or replace function is_claimable(b batch, moment timestamptz) returns boolean
language sql immutable
return b.lock is null and (b.run_at > moment) is not true;

-- `simple` promises that all the jobs are claimable at once and none expires.
create or replace function insert_jobs(batches batch[], ids uuid[], parent uuid, simple boolean) returns void
language plpgsql as $$
declare
  moment timestamptz := clock_timestamp();
begin
  with added as (
    insert into job (id, created_at, run_at, expires_at, parent_id, born_in, restored, priority, kind, queue, tenant,
                     key, lock, coalesce_on, on_failure, trace, overrides, meta, payload)
    select ids[b.first + p.n - 1], moment, coalesce(b.run_at, moment), coalesce(b.run_at, moment) + b.expires, parent,
           incarnation(), b.restored is true or (select in_restored_run()), b.priority, b.kind, b.queue, b.tenant,
           b.key, b.lock, b.coalesce_on, b.on_failure, b.trace, b.overrides, b.meta::json,
           case when octet_length(p.payload) > 1000 then checked_json('the payload', p.payload) else p.payload::json end
    from unnest(batches) b, string_to_table(b.payloads, chr(30)) with ordinality p (payload, n)
  )
  insert into ready (route, tenant, due, id, expires_at, size)
  select route, tenant, due, ids[first + p.n - 1], expires_at, octet_length(p.payload) + meta_size
  from (select route(kind, queue, priority, 0), tenant_digest(tenant) as tenant, epoch(coalesce(run_at, moment)) as due,
               coalesce(run_at, moment) + expires as expires_at, first, payloads,
               coalesce(octet_length(meta), 0) as meta_size
        from unnest(batches) b where is_claimable(b, moment) offset 0) b,
       string_to_table(b.payloads, chr(30)) with ordinality p (payload, n);

  -- A worker that knows the one lane in question need not scan them all.
  if found and someone_listens() then
    perform pg_notify('surefoot', 'ready' || case when cardinality(batches) = 1 then
      ' ' || lane_digest(route(b.kind, b.queue, b.priority, 0), tenant_digest(b.tenant)) else '' end)
    from unnest(batches[1:1]) b;
  end if;
  if not simple then
    perform place(array(
      select ids[i] from unnest(batches) b, generate_series(first, first + count - 1) i
      where not is_claimable(b, moment)));
    insert into timer
    select a.* from (
      select coalesce(run_at, moment) + expires as at, array_agg(ids[i]) as expiring
      from unnest(batches), generate_series(first, first + count - 1) i where expires is not null group by 1
    ) e, timers(e.at, 'expire', expiring) a;
  end if;
end $$;

create or replace function add_jobs(batches batch[], parent uuid) returns uuid[]
language plpgsql as $$
declare
  b batch;
  total integer := 0;
  named boolean := false;
  simple boolean := true;
  ids uuid[];
begin
  foreach b in array batches loop
    total := total + b.count;
    named := named or b.key is not null or b.coalesce_on is not null;
    simple := simple and b.lock is null and b.run_at is null and b.expires is null;
  end loop;
  ids := new_ids(total);
  if named then
    return add_named_jobs(batches, ids);
  end if;
  perform insert_jobs(batches, ids, parent, simple);
  return ids;
end $$;

-- `options` is a JSON array with one object per batch; `payloads` holds each batch's, separated by chr(29).
-- A batch is `tenantless` if it must not inherit a tenant.
create or replace function read_batches(options json, payloads text) returns setof batch
language sql stable
begin atomic
  select first, count, kind, queue, priority, case when tenantless then null else or_inherited(tenant) end,
         key, lock, coalesce_on, on_failure,
         coalesce(run_at, statement_timestamp() + make_interval(secs => delay)), make_interval(secs => expires),
         trace, restored, texts,
         case when timeout is not null or retry is not null
              then overrides_of(kind, make_interval(secs => timeout), retry::jsonb) end,
         case when meta is not null then checked_meta(meta) end
  from rows from (
    json_to_recordset(options) as (
      first integer, count integer, kind text, queue text, priority integer, tenant text, key text, lock text,
      coalesce_on text, on_failure text, run_at timestamptz, delay float8, expires float8, trace text,
      restored boolean, tenantless boolean, timeout float8, retry text, meta text),
    string_to_table(payloads, chr(29))
  ) b (first, count, kind, queue, priority, tenant, key, lock, coalesce_on, on_failure, run_at, delay, expires, trace,
       restored, tenantless, timeout, retry, meta, texts);
end;

-- For surefoot's own library.
create or replace function enqueue_many(options json, payloads text) returns text
language plpgsql as $$
begin
  return array_to_string(add_jobs(checked_batches(array(select b from read_batches(options, payloads) b)), null), ',');
end $$;

-- Most jobs are enqueued one at a time, and setting up the statements of `add_jobs` would cost them more than their
-- rows. So a job that cannot stand for another, and needs no timer to expire, is inserted here.
create or replace function enqueue(
  kind text, payload anycompatible default '{}'::text, queue text default null, tenant text default null,
  key text default null, lock text default null, coalesce_on text default null, priority integer default null,
  run_at timestamptz default null, expires interval default null,
  on_failure text default null, trace text default null, restored boolean default false,
  timeout interval default null, retry jsonb default null, meta jsonb default null
) returns uuid
language plpgsql as $$
#variable_conflict use_variable
declare
  content text := as_plain(coalesce(payload::text, '{}'));
  moment timestamptz := clock_timestamp();
  added uuid := id_at(id_clock(moment), substr(uuid_send(gen_random_uuid()), 10));
  b batch;
  is_encrypted boolean;
  usual_queue text;
begin
  if octet_length(content) > 200 or not starts_with(content, '{') then
    if json_typeof(checked_json('the payload', content)) <> 'object' then
      perform refuse('the payload must be a JSON object of arguments by name, such as {"id": 7}, not a JSON %s',
                     json_typeof(content::json));
    end if;
  end if;
  select t.encrypted, t.queue into is_encrypted, usual_queue from task t where t.kind = kind;
  -- A job that has only the kind and the queue of a published task brings nothing to check.
  if not found or is_encrypted or queue <> usual_queue or session_has_run_jobs()
     or num_nonnulls(tenant, key, lock, coalesce_on, run_at, expires, on_failure, trace, timeout, retry, meta) > 0 then
    b.kind := kind; b.queue := queue; b.tenant := or_inherited(tenant); b.payloads := content;
    b.key := key; b.lock := lock; b.coalesce_on := coalesce_on;
    b.run_at := run_at; b.expires := expires; b.on_failure := on_failure; b.trace := trace;
    if num_nonnulls(meta, timeout, retry) > 0 or session_has_run_jobs() then
      b.meta := with_inherited_meta(meta);
      b.overrides := case when timeout is not null or retry is not null then overrides_of(kind, timeout, retry) end;
    end if;
    b := checked_batch(b, is_encrypted is true);

    if num_nonnulls(key, coalesce_on, expires) > 0 then
      insert into job_name (digest, job_id)
      select name_digest(kind, b.tenant, key, null), added where coalesce_on is null and expires is null
      on conflict do nothing;
      if not found then
        b.first := 1; b.count := 1; b.priority := priority; b.restored := restored; b.payloads := content::json;
        return (add_jobs(array[b], null))[1];
      end if;
    end if;
  end if;
  with stored as (
    insert into job (id, created_at, run_at, born_in, restored, priority, kind, queue, tenant, key, lock, on_failure,
                     trace, overrides, meta, payload)
    values (added, moment, coalesce(run_at, moment), incarnation(), restored is true or in_restored_run(), priority, kind,
            queue, b.tenant, key, lock, on_failure, trace, b.overrides, b.meta::json, content::json)
  )
  insert into ready (route, tenant, due, id, size)
  select route(kind, queue, priority, 0), tenant_digest(b.tenant), epoch(moment), added,
         octet_length(content) + coalesce(octet_length(b.meta), 0)
  where lock is null and run_at is null;
  if not found then
    perform place(array[added]);
  elsif someone_listens() then
    perform pg_notify('surefoot', 'ready ' || lane_digest(route(kind, queue, priority, 0), tenant_digest(b.tenant)));
  end if;
  return added;
end $$;

-- Users' views and functions that were bound to `enqueue` in version 1 of the schema call this.
create or replace function enqueue_v1(
  kind text, payload anycompatible default '{}'::text, queue text default null, tenant text default null,
  key text default null, lock text default null, coalesce_on text default null, priority integer default null,
  run_at timestamptz default null, expires interval default null,
  on_failure text default null, trace text default null, restored boolean default false
) returns uuid
language plpgsql as $$
begin
  return enqueue($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13);
end $$;

select allow('{producer,task}', 'enqueue', 'enqueue_v1', 'enqueue_many');
