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
  || tenant_mark(tenant) || chr(31) || case when crashes >= 3 then 'prime' when crashes = 2 then 'alone' else '' end;

create or replace function lane_mark(lane text) returns text
language sql stable
return encode(substr(sha256(convert_to(lane, 'UTF8')), 1, 8), 'hex');

create or replace function epoch(moment timestamptz) returns float8
language sql stable
return date_part('epoch', moment);

-- Differs after any restore, and after a mere restart. It cannot change within a session, and is declared immutable so
-- that it is worked out once per plan.
create or replace function incarnation() returns bigint
language sql immutable
return (select hashtextextended(
          concat_ws(' ', extract(epoch from pg_postmaster_start_time()), oid, 'job'::regclass::oid), 0)
        from pg_database where datname = current_database());

-- Ids are UUIDv7s, whose clock ticks 4096 times a millisecond.
create or replace function id_clock(moment timestamptz) returns bigint
language sql stable
return (extract(epoch from moment) * 4096000)::bigint;

-- Milliseconds, version 7, the rest of the tick, the variant, and seven random bytes.
create or replace function id_at(tick bigint, noise bytea) returns uuid
language sql immutable
return encode(int8send((tick >> 12 << 16) | 28672 | (tick & 4095)) || '\x80'::bytea || noise, 'hex')::uuid;

-- Ids that rise with their position, which is what breaks ties between jobs due at one instant. Each 256 of them in a
-- row share their first seven bytes.
create or replace function new_ids(count integer) returns uuid[]
language plpgsql as $$
declare
  tick bigint := id_clock(clock_timestamp());
  noise bytea;  -- seven random bytes for each of nine ids: the generator is slow to call
  ids uuid[] := '{}';
begin
  if count > 1 then
    tick := (tick | 255) + 1;
  end if;
  for n in 0..count - 1 loop
    if n % 9 = 0 then
      noise := sha512(uuid_send(gen_random_uuid()));
    end if;
    ids[n + 1] := id_at(tick + n, substr(noise, n % 9 * 7 + 1, 7));
  end loop;
  return ids;
end $$;

-- The ids of a bundle share their first seven bytes, so its row lies between this and any one of them.
create or replace function bundle_floor(id uuid) returns uuid
language sql immutable
return encode(overlay(uuid_send(id) placing '\x000000000000000000'::bytea from 8), 'hex')::uuid;
