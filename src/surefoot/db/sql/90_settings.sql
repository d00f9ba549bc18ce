-- What holds for every function above.
--
-- Queue tables swing between empty and huge, so the planner's statistics are always wrong. Every query here is
-- written for plain index scans and nested loops, and these settings leave the planner nothing else to choose.
do $$
declare
  routine regprocedure;
begin
  for routine in
    select p.oid from pg_proc p join pg_language l on l.oid = p.prolang
    where p.pronamespace = 'surefoot'::regnamespace and l.lanname = 'plpgsql'
  loop
    execute format($alter$
      alter function %s
        set search_path = surefoot, pg_temp set jit = off set plan_cache_mode = force_generic_plan
        set enable_seqscan = off set enable_bitmapscan = off set enable_indexonlyscan = off
        set enable_hashjoin = off set enable_mergejoin = off set enable_memoize = off
      $alter$, routine);
  end loop;
end $$;

revoke all on all functions in schema surefoot from public;
revoke all on all tables in schema surefoot from public;
revoke all on all sequences in schema surefoot from public;
revoke all on schema surefoot from public;
