-- Which content names which stored files, so that a file outlasts its expiry while a job needs it.
--
-- Indexes, and not a table: they follow every way in which content is written, replaced or erased, and content that
-- names no file only has to be searched for one word.

-- The key of a file is the first 16 digits of its random folder. A slash may be escaped, for JSON or for a URL.
create function file_keys(content text) returns text[]
language sql immutable
return array(
  select part[1] || part[2]
  from regexp_matches(content, 'stored(?:\\*/|%2[Ff])([0-9a-f]{2})(?:\\*/|%2[Ff])([0-9a-f]{14})', 'g') part);

create index job_by_file on job using gin ((file_keys(payload::text) || file_keys(meta::text))) with (fastupdate = off)
  where strpos(payload::text, 'stored') > 0 or strpos(meta::text, 'stored') > 0;
create index step_by_file on step using gin (file_keys(value::text)) with (fastupdate = off)
  where strpos(value::text, 'stored') > 0;
create index signal_by_file on signal using gin (file_keys(value::text)) with (fastupdate = off)
  where strpos(value::text, 'stored') > 0;
create index outcome_by_file on outcome using gin (file_keys(result::text)) with (fastupdate = off)
  where strpos(result::text, 'stored') > 0;
create index schedule_by_file on schedule using gin (file_keys(payload || options::text)) with (fastupdate = off)
  where strpos(payload || options::text, 'stored') > 0;
