-- The limits on what callers in any language may store.

create or replace function refuse(message text, variadic details text[] default '{}') returns void
language plpgsql as $$
begin
  raise invalid_parameter_value using message = format(message, variadic details);
end $$;

create or replace function is_name(name text) returns boolean
language sql immutable
return length(name) between 1 and 200 and name !~ '[\x01-\x1f\x7f]';

create or replace function checked_json(what text, content text) returns json
language plpgsql as $$
declare
  brackets text;
begin
  if octet_length(content) > 1048576 then
    perform refuse('%s is %s bytes of JSON, and the limit is 1 MiB: store large content as a file',
                   what, octet_length(content)::text);
  end if;
  if octet_length(content) - octet_length(replace(replace(content, '[', ''), '{', '')) > 100 then
    brackets := regexp_replace(replace(replace(content, '\\', ''), '\"', ''), '"[^"]*"|[^][{}"]+', '', 'g');
    brackets := translate(brackets, '{}', '[]');
    for level in 1..100 loop
      brackets := replace(brackets, '[]', '');
      exit when brackets = '';
    end loop;
    if brackets like '%[%]%' then
      perform refuse('%s is nested more than 100 levels deep: flatten it, or store it as a file', what);
    end if;
  end if;
  return content::json;
end $$;

-- What is wrong with a batch's options, if anything.
create or replace function fault_in(b batch) returns text
language sql stable
return case
  when b.kind is null or not is_name(b.kind) then 'a kind must be 1 to 200 characters, with no control characters'
  when not is_name(b.queue) then 'a queue name must be 1 to 200 characters, with no control characters'
  when greatest(octet_length(b.tenant), octet_length(b.key), octet_length(b.lock), octet_length(b.coalesce_on)) > 16384
    then 'a tenant, key, lock or coalesce name may be at most 16 KiB: use a hash of it'
  when b.key is not null and b.coalesce_on is not null
    then 'key and coalesce_on exclude each other: a key keeps the first arguments, and coalescing the last'
  when b.run_at not between '0002-01-01 00:00Z' and '9000-01-01 00:00Z'
    then 'run_at must be between the years 2 and 9000'
  when b.expires <= interval '0' or b.expires > interval '900 years'
    then 'expires must be a positive interval of at most 900 years'
end;

-- Equal as JSON values, whatever the spacing and the order of keys. jsonb holds no NUL, so that is spelled out.
create or replace function same_json(a text, b text) returns boolean
language plpgsql as $$
begin
  return a = b or replace(a, '\u0000', '\u0001NUL')::jsonb = replace(b, '\u0000', '\u0001NUL')::jsonb;
exception when data_exception then
  return false;
end $$;
