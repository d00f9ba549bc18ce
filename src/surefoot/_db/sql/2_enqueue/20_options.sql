-- Checking a job's meta, and what it overrides of its task's policy. `checked_batch` checks the simpler options.

create or replace function overrides_of(kind text, timeout interval, retry jsonb) returns jsonb
language plpgsql stable as $$
declare
  field record;
begin
  if timeout <= interval '0' or timeout > interval '900 years' then
    perform refuse('timeout must be a positive interval of at most 900 years');
  elsif jsonb_typeof(retry) <> 'object' then
    perform refuse('retry must be a JSON object, such as {"attempts": 3}');
  elsif retry is not null and (select guarantee = 'at_most_once' from task t where t.kind = overrides_of.kind) then
    perform refuse('%s runs at most once, so its jobs cannot have retry: leave it out', kind);
  end if;
  for field in
    select key, value, lowest, highest from jsonb_each(retry) left join (values
      ('attempts', 1, 2147483647), ('delay', 0, 28382400000), ('factor', 1, 1000), ('max_delay', 0, 28382400000)
    ) bounds (key, lowest, highest) using (key)
  loop
    if field.lowest is null then
      perform refuse('retry has no field %s: it takes attempts, delay, factor and max_delay',
                     to_json(left(field.key, 50))::text);
    elsif field.value not between to_jsonb(field.lowest) and to_jsonb(field.highest)
          or field.key = 'attempts' and field.value::text !~ '^[0-9]+$' then
      perform refuse('retry''s %s must be a %s from %s to %s', field.key,
                     case field.key when 'attempts' then 'whole number' else 'number' end,
                     field.lowest::text, field.highest::text);
    end if;
    -- A tiny number would underflow in the worker's statement, and not in this one.
    retry := retry || jsonb_build_object(field.key, trim_scale(round(field.value::numeric, 6)));
  end loop;
  return jsonb_strip_nulls(jsonb_build_object('timeout', extract(epoch from timeout))) || coalesce(retry, '{}');
end $$;

-- An empty object is stored as null.
create or replace function checked_meta(meta text) returns text
language plpgsql stable as $$
begin
  if octet_length(meta) > (case when is_sealed(meta) then 160000 else 65536 end) then
    perform refuse('meta is %s bytes of JSON, and the limit is 64 KiB: put large content in the payload or a file',
                   octet_length(meta)::text);
  elsif not starts_with(meta, '{') then
    perform refuse('meta must be a JSON object, such as {"user": 7}');
  elsif is_sealed(meta) and not is_envelope(meta) then
    perform refuse('meta cannot have the name "$sealed": use another');
  end if;
  return nullif(checked_json('meta', meta)::text, '{}');
end $$;

create or replace function enclosing_meta() returns json
language plpgsql stable as $$
begin
  return (select meta from job where id = enclosing_job());
end $$;

-- What is given to `enqueue`, over the meta of the run whose transaction this is. What is sealed cannot be merged, so
-- it replaces or is replaced. The library has done the merging itself, and passes its exact text as a JSON string.
create or replace function with_inherited_meta(given jsonb) returns text
language plpgsql as $$
declare
  own text := given #>> '{}';
  inherited json;
begin
  if session_has_run_jobs() and jsonb_typeof(given) is distinct from 'string' then
    inherited := enclosing_meta();
  end if;
  if jsonb_typeof(given) = 'object' and not (is_sealed(own) or is_sealed(inherited::text)) then
    own := (select json_object_agg(key, value) from (
      select * from json_each(inherited) where not given ? key union all select * from json_each(given::json)) members);
  end if;
  return checked_meta(coalesce(own, inherited::text));
end $$;
