-- Files that jobs name. `file_keys` and its indexes are in the second migration.

-- Whether a job is unfinished, or has ended in a way that a retry can undo.
create or replace function may_run_again(of_job uuid) returns boolean
language plpgsql stable as $$
begin
  return coalesce((select o.state <> 'succeeded' and (select payload is not null from job where id = of_job)
                   from outcome o where o.id = of_job),
                  (select true from job where id = of_job), false);
end $$;

-- Those of these keys that such a job names: in its payload or meta, a step, a signal or a child's result.
-- A schedule's job counts too.
-- Not in PL/pgSQL, whose functions may not use the bitmap scans that these indexes need.
create or replace function needed_files(keys text[]) returns setof text
language sql stable security definer
set search_path = surefoot, pg_temp set jit = off set enable_seqscan = off set enable_bitmapscan = on
as $$
  select k.key from unnest(keys) k (key) where exists (
    select from (
      select id from job where (strpos(payload::text, 'stored') > 0 or strpos(meta::text, 'stored') > 0)
        and (file_keys(payload::text) || file_keys(meta::text)) @> array[k.key]
      union all
      select job_id from step where strpos(value::text, 'stored') > 0 and file_keys(value::text) @> array[k.key]
      union all
      select job_id from signal where strpos(value::text, 'stored') > 0 and file_keys(value::text) @> array[k.key]
      union all
      select (select parent_id from job where id = o.id) from outcome o
      where strpos(result::text, 'stored') > 0 and file_keys(result::text) @> array[k.key]
      offset 0) naming  -- or `may_run_again` might be asked of every job first
    where may_run_again(naming.id))
  or exists (
    select from schedule
    where strpos(payload || options::text, 'stored') > 0 and file_keys(payload || options::text) @> array[k.key]);
$$;

-- What a file store knows this database as. A restart changes nothing, and a physical copy keeps the first half.
create or replace function database_name(address text) returns text
language plpgsql as $$
begin
  return (select concat(to_hex(hashtextextended(concat_ws(' ', t ->> 'cluster', t ->> 'database'), 0)), '-',
                        to_hex(hashtextextended(concat_ws(' ', t, address), 0)))
          from traits() t);
end $$;

select allow('{producer}', 'needed_files', 'database_name');
