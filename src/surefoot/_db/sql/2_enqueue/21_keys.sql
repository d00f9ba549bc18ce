-- Enqueueing jobs that have a key or a coalesce name, and so may stand for a job that exists.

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

select allow('{producer,task}', 'try_enqueue_many');
