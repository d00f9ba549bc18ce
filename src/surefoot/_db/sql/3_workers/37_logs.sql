-- The lines that runs have logged. They are content.

-- A transactional run has ended before its last lines come, so no token is asked for. Each job keeps the last `most_lines`
-- of its last `most_runs` runs that logged any.
create or replace function save_log_lines(lines json, most_lines integer, most_runs integer) returns void
language plpgsql as $$
declare
  sent log_line[] := array(select l from json_populate_recordset(null::log_line, lines) l);
  ids uuid[] := array(select distinct job_id from unnest(sent));
  each_job uuid;
  each_run integer;
begin
  -- Nothing may be added to a job that is being erased or deleted. One that is running is locked only for other reasons.
  ids := array(select id from job where id = any(ids) and payload is not null for share skip locked)
      || array(select id from unnest(ids) u (id) where (select true from run_of(u.id)));
  insert into log_line select * from unnest(sent) where job_id = any(ids) on conflict do nothing;
  for each_job, each_run in select distinct job_id, attempt from unnest(sent) loop
    delete from log_line where job_id = each_job and attempt = each_run
      and number <= (select max(number) from log_line where job_id = each_job and attempt = each_run) - most_lines;
    delete from log_line where job_id = each_job and attempt <= (
      select distinct attempt from log_line where job_id = each_job order by attempt desc offset most_runs limit 1);
  end loop;
end $$;

create or replace function log_lines(of_job uuid) returns table (attempt integer, number bigint, line text)
language plpgsql stable as $$
begin
  return query
  select l.attempt, l.number, l.line from log_line l where l.job_id = of_job and (select may_read_content()) order by 1, 2;
end $$;

select allow('{worker}', 'save_log_lines'), allow('{producer}', 'log_lines');
