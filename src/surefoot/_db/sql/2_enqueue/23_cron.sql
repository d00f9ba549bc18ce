-- Refusing a schedule's times where SQL declares them. Workers work out the ticks, and report what they cannot read.

-- The numbers that one field of a cron expression names, or null if it is wrong. The forms with L and # count as 1.
create or replace function cron_values(field text, lowest integer, highest integer, names text[], special text)
returns integer[]
language plpgsql immutable as $$
declare
  term text;
  part text[];
  first integer;
  last integer;
  named integer[] := '{}';
begin
  for n in 1..cardinality(names) loop
    field := regexp_replace(field, '\m' || names[n] || '\M', (lowest + n - 1)::text, 'g');
  end loop;
  foreach term in array string_to_array(field, ',') loop
    if term ~ special then
      term := '1';
    end if;
    part := regexp_match(term, '^(?:\*|([0-9]{1,4})(?:-([0-9]{1,4}))?)(?:/([0-9]{1,4}))?$');
    first := coalesce(part[1]::integer, lowest);
    last := coalesce(part[2]::integer, case when part[3] is null then part[1]::integer end, highest);
    if part is null or first < lowest or last < first or last > highest or part[3]::integer = 0 then
      return null;
    end if;
    named := named || array(select generate_series(first, last, coalesce(part[3]::integer, 1)));
  end loop;
  return named;
end $$;

create or replace function is_cron(expression text) returns boolean
language plpgsql immutable as $$
declare
  fields text[] := regexp_split_to_array(upper(btrim(expression, E' \t\r\n')), '\s+');
  days integer[];
  months integer[];
begin
  if expression in ('@yearly', '@annually', '@monthly', '@weekly', '@daily', '@midnight', '@hourly') then
    return true;
  elsif cardinality(fields) = 5 then
    fields := '0'::text || fields;
  end if;
  if cardinality(fields) <> 6 then
    return false;
  end if;
  fields[6] := regexp_replace(fields[6], '(?<!SUN)(?<!0)-SUN', '-7', 'g');
  days := cron_values(fields[4], 1, 31, '{}', '^LW?$');
  months := cron_values(fields[5], 1, 12, '{JAN,FEB,MAR,APR,MAY,JUN,JUL,AUG,SEP,OCT,NOV,DEC}', null);
  return num_nulls(
      cron_values(fields[1], 0, 59, '{}', null), cron_values(fields[2], 0, 59, '{}', null),
      cron_values(fields[3], 0, 23, '{}', null), days, months,
      cron_values(fields[6], 0, 7, '{SUN,MON,TUE,WED,THU,FRI,SAT}', '^[0-7](L|#[1-5])$')) = 0
    -- With a weekday, either may match. Otherwise some month must have one of the days.
    and (fields[4] !~ '^\*' and fields[6] !~ '^\*' or exists (
      select from unnest(months) m where ('{31,29,31,30,31,30,31,31,30,31,30,31}'::integer[])[m] >= any(days)));
end $$;

-- PostgreSQL also takes offsets such as UTC+3, and names in any case. `pg_timezone_names` reads every zone's file.
create or replace function is_time_zone(tz text) returns boolean
language plpgsql set timezone = 'UTC' as $$
begin
  return tz ~ '^([A-Za-z_/-]+|Etc/GMT[+-]?[0-9]{1,2}|GMT[+-]?0|EST5EDT|CST6CDT|MST7MDT|PST8PDT)$'
    and set_config('timezone', tz, true) = tz;
exception when invalid_parameter_value then
  return false;
end $$;
