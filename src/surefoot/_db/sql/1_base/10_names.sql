-- Small expressions that the planner inlines. Their bodies are bound when they are created.

-- Keys, locks and tenants may be longer than an index entry, so indexes hold their digests.
create or replace function digest(variadic parts text[]) returns uuid
language sql stable
return encode(substr(sha256(convert_to(parts::text, 'UTF8')), 1, 16), 'hex')::uuid;

create or replace function tenant_digest(tenant text) returns text
language sql stable
return coalesce(encode(substr(sha256(convert_to(tenant, 'UTF8')), 1, 12), 'base64'), '');

create or replace function name_digest(kind text, tenant text, key text, coalesce_on text) returns uuid
language sql stable
return case when key is not null or coalesce_on is not null then digest(kind, tenant, key, coalesce_on) end;

-- A route is all that decides which workers may run a job, and how soon. A lane is one tenant's ready jobs on one route.
create or replace function route(kind text, queue text, priority integer, crashes integer, batch_limit integer = null)
returns text
language sql stable
return kind || chr(31) || coalesce(queue, '') || chr(31) || coalesce(priority::text, '') || chr(31)
  || case when crashes >= 3 then 'prime' when crashes = 2 then 'alone' else '' end
  || coalesce(chr(31) || batch_limit::text, '');

create or replace function kind_of(route text) returns text
language sql immutable
return split_part(route collate "default", chr(31), 1);

create or replace function own_queue_of(route text) returns text
language sql immutable
return nullif(split_part(route collate "default", chr(31), 2), '');

create or replace function lane_digest(route text, tenant text) returns text
language sql stable
return encode(substr(sha256(convert_to(route || tenant, 'UTF8')), 1, 8), 'hex');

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
return (epoch(moment) * 4096000)::bigint;

-- Milliseconds, version 7, the rest of the tick, the variant, and seven random bytes.
create or replace function id_at(tick bigint, noise bytea) returns uuid
language sql immutable
return encode(int8send((tick >> 12 << 16) | 28672 | (tick & 4095)) || '\x80'::bytea || noise, 'hex')::uuid;

-- Ids that rise with their position, which is what breaks ties between jobs due at one instant.
create or replace function new_ids(count integer) returns uuid[]
language plpgsql as $$
declare
  tick bigint := id_clock(clock_timestamp());
  noise bytea;  -- seven random bytes for each of nine ids: the generator is slow to call
  ids uuid[] := '{}';
begin
  for n in 0..count - 1 loop
    if n % 9 = 0 then
      noise := sha512(uuid_send(gen_random_uuid()));
    end if;
    ids[n + 1] := id_at(tick + n, substr(noise, n % 9 * 7 + 1, 7));
  end loop;
  return ids;
end $$;

-- The first half of an id, which sorts as the id does.
create or replace function id_rank(id uuid) returns bigint
language sql immutable
return ('x' || encode(substr(uuid_send(id), 1, 8), 'hex'))::bit(64)::bigint;
