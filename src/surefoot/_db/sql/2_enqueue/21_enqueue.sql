-- Every way to enqueue ends in `add_jobs`, except that `enqueue` itself inserts a job that is plainly new and valid.
-- A `batch` is new jobs that share their options.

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

-- Hold a job that has never been claimed until the caller commits. If it has been, no lock on it is kept.
create or replace function hold_unclaimed(held uuid) returns boolean
language plpgsql as $$
begin
  perform from job where id = held and attempts = 0 and (expires_at > clock_timestamp()) is not false
  for no key update;
  if not found or withdraw(array[held]) = '{}' then
    raise no_data_found;
  end if;
  perform place(array[held]);
  return true;
exception when no_data_found then
  return false;
end $$;

-- `add_jobs` for batches of which some have a key or a coalesce name. Those hold one job each.
create or replace function add_named_jobs(batches batch[], ids uuid[]) returns uuid[]
language plpgsql as $$
declare
  proposed uuid[] := ids;
  named record;
begin
  -- Each name is now either ours or locked by us, in an order that all producers share.
  insert into job_name as n (digest, job_id)
  select distinct on (1) name_digest(kind, tenant, key, coalesce_on), ids[first] from unnest(batches)
  where key is not null or coalesce_on is not null order by 1, first
  on conflict (digest) do update set job_id = n.job_id where false;

  for named in
    select distinct on (n.digest) n.digest, n.job_id, ids[b.first] as new_id
    from unnest(batches) b
    join job_name n on n.digest = any(array[name_digest(b.kind, b.tenant, b.key, b.coalesce_on)])
    where b.coalesce_on is not null order by n.digest, b.first
  loop
    if named.job_id <> named.new_id and not hold_unclaimed(named.job_id) then
      update job_name set job_id = named.new_id where digest = named.digest;
    end if;
  end loop;

  for named in
    select b.first, n.job_id from unnest(batches) b
    join job_name n on n.digest = any(array[name_digest(b.kind, b.tenant, b.key, b.coalesce_on)])
  loop
    ids[named.first] := named.job_id;
  end loop;
  perform insert_jobs(array(select b from unnest(batches) b where ids[first] = proposed[first]), proposed, null, false);

  for named in
    select ids[first] as id, key, payloads, meta from unnest(batches) where ids[first] <> proposed[first]
  loop
    if named.key is null then
      update job set payload = checked_json('the payload', named.payloads), meta = named.meta::json
      where id = named.id;
    elsif (select not (is_sealed(named.payloads) or is_sealed(payload::text) or same_json(named.payloads, payload::text))
           from job where id = named.id and payload is not null) then
      raise sqlstate 'SF409' using message = format(
        'this key was used for job %s with other arguments: repeat those, or use a new key', named.id);
    end if;
  end loop;
  return ids;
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

-- For jobs with keys: a conflict is an answer, not an error, so that it leaves the caller's transaction usable.
--
-- Only a caller with the key can compare sealed arguments. It passes the digests of those that it has `compared`. If a
-- key stands for any other, nothing is stored, and it gets for each the position, job, digest and stored payload.
create or replace function try_enqueue_many(
  options json, payloads text, compared text default null, out ids text, out conflict text, out to_compare text)
language plpgsql as $$
begin
  ids := enqueue_many(options, payloads);
  if compared is not null then
    to_compare := uncompared(options, payloads, string_to_array(ids, ',')::uuid[], string_to_array(compared, ','));
    if to_compare is not null then
      raise sqlstate 'SF409';
    end if;
  end if;
exception when sqlstate 'SF409' then
  ids := null;
  conflict := case when to_compare is null then sqlerrm end;
end $$;

create or replace function uncompared(options json, texts text, ids uuid[], compared text[]) returns text
language plpgsql as $$
begin
  return (
    select json_agg(json_build_array(b.first, j.id, d, j.payload::text))
    from read_batches(options, texts) b join job j on j.id = any(array[ids[b.first]]),
         digest(b.first::text, j.payload::text) d
    where b.key is not null and j.payload::text <> b.payloads and d::text in (select unnest(compared)) is not true
      and (is_sealed(j.payload::text) or is_sealed(b.payloads) and may_read_content()));
end $$;

-- Most jobs are enqueued one at a time, and setting up the checks and statements for a batch would cost them more
-- than their rows. So a job whose options are plainly valid, and whose key is new, is inserted here. It skips
-- `fault_in`, so `plain` must be false for whatever that would refuse.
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
  content text := coalesce(payload::text, '{}');
  moment timestamptz := clock_timestamp();
  added uuid := id_at(id_clock(moment), substr(uuid_send(gen_random_uuid()), 10));
  plain boolean;
  overrides jsonb;
  its_meta text;
begin
  if octet_length(content) > 200 or not starts_with(content, '{') then
    if json_typeof(checked_json('the payload', content)) <> 'object' then
      perform refuse('the payload must be a JSON object of arguments by name, such as {"id": 7}, not a JSON %s',
                     json_typeof(content::json));
    end if;
  end if;
  if session_has_run_jobs() then
    tenant := or_inherited(tenant);
    perform check_boundaries(kind, tenant, content);
  end if;
  if meta is not null or timeout is not null or retry is not null or session_has_run_jobs() then
    its_meta := with_inherited_meta(meta);
    overrides := case when timeout is not null or retry is not null then overrides_of(kind, timeout, retry) end;
  end if;
  perform from task t where t.kind = kind and t.encrypted and not is_envelope(content);
  plain := not found and coalesce_on is null and expires is null and kind is not null
    and (its_meta is null or not is_sealed(content) or is_envelope(its_meta))
    and ('' in (kind, queue, on_failure, trace)) is not true
    and is_name(concat(kind, queue, tenant, key, lock, on_failure, trace))
    and (run_at not between '2000-01-01 00:00Z' and '3000-01-01 00:00Z') is not true;
  if plain and key is not null then
    insert into job_name (digest, job_id) values (name_digest(kind, tenant, key, null), added) on conflict do nothing;
    plain := found;
  end if;
  if not plain then
    return (add_jobs(checked_batches(array[row(
      1, 1, kind, queue, priority, tenant, key, lock, coalesce_on, on_failure, run_at, expires, trace, restored,
      content::json::text, overrides, its_meta)::batch]), null))[1];
  end if;

  insert into job (id, created_at, run_at, born_in, restored, priority, kind, queue, tenant, key, lock, on_failure,
                   trace, overrides, meta, payload)
  values (added, moment, coalesce(run_at, moment), incarnation(), restored is true or in_restored_run(), priority, kind,
          queue, tenant, key, lock, on_failure, trace, overrides, its_meta::json, content::json);
  if lock is not null or run_at is not null then
    perform place(array[added]);
    return added;
  end if;
  insert into ready (route, tenant, due, id, size)
  values (route(kind, queue, priority, 0), tenant_digest(tenant), epoch(moment), added,
          octet_length(content) + coalesce(octet_length(its_meta), 0));
  if someone_listens() then
    perform pg_notify('surefoot', 'ready ' || lane_digest(route(kind, queue, priority, 0), tenant_digest(tenant)));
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

select allow('{producer,task}', 'enqueue', 'enqueue_v1', 'enqueue_many', 'try_enqueue_many');
