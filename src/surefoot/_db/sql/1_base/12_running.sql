-- Finding a job in `running`, and taking it out.

create or replace function run_of(job_id uuid) returns setof running
language sql stable
begin atomic
  select * from running where span @> id_rank(job_id) and job_id = any(ids);
end;

-- Take runs with one token out of their row. Gives that row, with the ids of just those that were still in it.
create or replace function release_runs(run_token bigint, ending uuid[]) returns running
language plpgsql as $$
declare
  r running;
  rest uuid[] := '{}';
begin
  delete from running where token = run_token and ids = ending returning * into r;
  if not found then
    select * into r from running where token = run_token for update;
    rest := array(select unnest(r.ids) except select unnest(ending) order by 1);
    r.ids := case when cardinality(rest) + cardinality(ending) = cardinality(r.ids) then ending
                  else array(select unnest(r.ids) intersect select unnest(ending)) end;
    if rest = '{}' then
      delete from running where token = run_token;
    elsif r.ids <> '{}' then
      update running set ids = rest where token = run_token;
    end if;
  end if;
  if r.limited then
    delete from permit where token = run_token and rest = '{}';
    perform wake('ready');
  end if;
  return r;
end $$;
