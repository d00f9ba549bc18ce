-- The limits on what callers in any language may store.

create or replace function refuse(message text, variadic details text[] default '{}') returns void
language plpgsql as $$
begin
  raise invalid_parameter_value using message = format(message, variadic details);
end $$;

create or replace function is_name(name text) returns boolean
language sql immutable
return length(name) between 1 and 200 and name !~ '[\x01-\x1f\x7f]';

create or replace function is_sealed(content text) returns boolean
language sql immutable
return starts_with(content, '{"$sealed":');

create or replace function noted_value(content json) returns json
language plpgsql immutable as $$
begin  -- by its text, since `->` refuses JSON that holds a NUL
  return left(substr(content::text, strpos(content::text, ',"$value":') + 10), -1)::json;
exception when data_exception then
  return content;
end $$;

-- Plain JSON, without the notes that Python stores beside it to keep a value's types.
create or replace function without_notes(content json) returns json
language sql immutable
return case when starts_with(content::text, '{"$notes":{') then noted_value(content) else content end;

-- The same JSON, written so that none of it is read as notes. For the documented functions, since their callers may
-- pass on what a stranger wrote.
create or replace function as_plain(content text) returns text
language sql immutable
return case when starts_with(content, '{"$notes":{') then '{ ' || substr(content, 2) else content end;

-- Whether content is an envelope and nothing else, and not merely starts like one.
create or replace function is_envelope(content text) returns boolean
language sql immutable
return is_sealed(content) and strpos(content, '"data":') > 0
  and content ~ '^\{"\$sealed":\s*\{(?:\s*"[a-z_]+":\s*(?:[0-9]+|true|false|"[A-Za-z0-9_./\\+=:-]*")\s*,?)+\}\s*\}\s*$';

create or replace function has_plaintext(payloads text) returns boolean
language sql immutable
return exists (select from string_to_table(payloads, chr(30)) payload where not is_envelope(payload));

-- Whether an envelope holds at most 1 MiB. Sealing adds 48 bytes, base64 a third, and some languages escape `/`.
create or replace function is_envelope_within_limit(content text) returns boolean
language sql immutable
return case when octet_length(content) <= 2100000 and is_envelope(content) then (
  select size <= (1048576 + 48 + 2) / 3 * 4 and octet_length(replace(content, '\/', '/')) <= size + files + 4096
  from octet_length(content::json -> '$sealed' ->> 'data') size,
       coalesce(length(substring(content::json -> '$sealed' ->> 'files', '^(?:stored/[0-9a-f/]{17}:?)*')), 0) files) end is true;

-- Whether the content of a job is sealed. Its payload may be plain, if it came before its task was encrypted.
create or replace function seals(of_job uuid) returns boolean
language sql stable
return (select (is_sealed(payload::text) or is_sealed(meta::text)) is true
               or exists (select from task t where t.kind = j.kind and encrypted)
        from job j where id = of_job);

create or replace function refuse_plaintext(what text) returns void
language sql
return refuse('%s must be sealed, since its task is encrypted: use surefoot''s library with SUREFOOT_PUBLIC_KEY set, '
              'and if you enqueue by name, pass encrypted=True', what);

-- JSON text that is nested at most this deep. With such a bound, one pass of a regular expression can tell.
create or replace function nested_within(levels integer) returns text
language sql immutable
return '^' || repeat('(?:"(?:[^"\\]|\\.)*"|[^][{}"]|[[{]', levels) || '(?:"(?:[^"\\]|\\.)*"|[^][{}"])*'
  || repeat('[]}])*', levels) || '$';

create or replace function checked_json(what text, content text) returns json
language plpgsql as $$
begin
  if octet_length(content) > 1048576 and not is_envelope_within_limit(content) then
    perform refuse('%s is %s bytes of JSON, and the limit is 1 MiB: store large content as a file',
                   what, octet_length(content)::text);
  end if;
  if octet_length(content) - octet_length(replace(replace(content, '[', ''), '{', '')) > 100
     and content !~ nested_within(100) then
    begin
      perform content::json;  -- it may be no JSON at all
    exception when statement_too_complex then
      null;
    end;
    perform refuse('%s is nested more than 100 levels deep: flatten it, or store it as a file', what);
  end if;
  return content::json;
end $$;

-- For what a caller adds to existing jobs.
create or replace function check_content_for(ids uuid[], what text, content json) returns void
language plpgsql as $$
begin
  if content::text <> 'null' and not is_envelope(content::text)
     and exists (select from unnest(ids) id where seals(id)) then
    perform refuse_plaintext(what);
  end if;
end $$;

-- Equal as JSON values, whatever the spacing and the order of keys. jsonb holds no NUL, so that is spelled out.
create or replace function same_json(a text, b text) returns boolean
language plpgsql as $$
begin
  return a = b or without_notes(replace(a, '\u0000', '\u0001NUL')::json)::jsonb
                = without_notes(replace(b, '\u0000', '\u0001NUL')::json)::jsonb;
exception when data_exception then
  return false;
end $$;
