-- What holds for every function above.
--
-- Queue tables swing between empty and huge, so the planner's statistics are always wrong. Every query here is
-- written for plain index scans and nested loops, and these settings leave the planner nothing else to choose.
-- Each setting costs time at each call, so the busiest functions have only those that they need.
do $$
declare
  -- These run only inside others, and inherit their settings.
  inner_functions text[] := '{add_jobs, after_end, check_transaction_of, checked_batches, checked_json, count_starts,
                              insert_jobs, is_recognized, lanes_for, release_locks, lock_jobs, make_ready, may_go_on, new_ids,
                              next_due, park, pass_locks, release_runs, take_timers, store_results, unpark, within_shares,
                              checked_batch, checked_meta, offer_batches, park_unfilled, overrides_of, with_inherited_meta,
                              call_waiters, count_in, counted_ever, counted_since, first_in_line, freed_at, is_abandoned,
                              is_declared_by, join_line, may_ask_again, move_lines, published_limit, release_reservations,
                              reserved_in, review_lines, starts_beside_line, uncount_start, wait_left}';
  -- These read no table themselves but `task`, which is small.
  writers text[] := '{enqueue, enqueue_v1, enqueue_many, try_enqueue_many}';
  routine record;
begin
  for routine in
    select p.oid::regprocedure as signature, p.proname as name from pg_proc p join pg_language l on l.oid = p.prolang
    where p.pronamespace = 'surefoot'::regnamespace and l.lanname = 'plpgsql' and p.proname <> all(inner_functions)
  loop
    execute format(
      'alter function %s security %s set search_path = surefoot, pg_temp set plan_cache_mode = force_generic_plan',
      routine.signature, case when routine.name in (select a.routine from access a) then 'definer' else 'invoker' end);
    continue when routine.name = any(writers);
    execute format($alter$
      alter function %s
        set jit = off set enable_seqscan = off set enable_bitmapscan = off set enable_indexonlyscan = off
        set enable_hashjoin = off set enable_mergejoin = off set enable_memoize = off
      $alter$, routine.signature);
  end loop;
end $$;
