-- Small expressions that the planner inlines. Their bodies are bound when they are created.

-- Keys, locks and tenants may be longer than an index entry, so indexes hold their digests.
create or replace function digest(variadic parts text[]) returns uuid
language sql stable
return encode(substr(sha256(convert_to(parts::text, 'UTF8')), 1, 16), 'hex')::uuid;

create or replace function tenant_mark(tenant text) returns text
language sql stable
return coalesce(encode(substr(sha256(convert_to(tenant, 'UTF8')), 1, 12), 'base64'), '');

create or replace function name_digest(kind text, tenant text, key text, coalesce_on text) returns uuid
language sql stable
return case when key is not null or coalesce_on is not null then digest(kind, tenant, key, coalesce_on) end;

-- Ready jobs wait in lanes: all that decides who may run a job, and when, is the same within one.
-- A worker steps over a lane that it cannot serve in one index lookup, however long that lane is.
create or replace function lane(kind text, queue text, priority integer, tenant text, crashes integer) returns text
language sql stable
return kind || chr(31) || coalesce(queue, '') || chr(31) || coalesce(priority::text, '') || chr(31)
  || tenant_mark(tenant) || chr(31) || case when crashes >= 2 then 'alone' else '' end;

create or replace function epoch(moment timestamptz) returns float8
language sql stable
return date_part('epoch', moment);

-- UUIDv7s that rise with their position, which is what breaks ties between jobs due at one instant.
create or replace function new_ids(count integer) returns uuid[]
language plpgsql as $$
declare
  tick bigint := (extract(epoch from clock_timestamp()) * 4096000)::bigint;  -- 4096ths of a millisecond
  ids uuid[];
begin
  for n in 1..count loop
    ids[n] := encode(
      int8send(((tick + n) >> 12 << 16) | 28672 | ((tick + n) & 4095)) || substr(uuid_send(gen_random_uuid()), 9),
      'hex')::uuid;
  end loop;
  return coalesce(ids, '{}');
end $$;
