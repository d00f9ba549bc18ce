-- compatible from: 2
--
-- Drop the functions of version 1, since many have other arguments or results now. Those that users' own views,
-- functions and grants can depend on stay: the documented ones, and the badges by which roles have their levels.

create or replace function backlog(queue text default null) returns bigint language sql return null::bigint;

create or replace view jobs as
select null::uuid as id, null::text as kind, null::text as queue, null::integer as priority, null::text as tenant,
       null::text as key, null::text as lock, null::uuid as parent_id, null::text as state, null::text as reason,
       null::integer as attempts, null::json as payload, null::json as result, null::text as error_code,
       null::text as error, null::json as progress, null::timestamptz as created_at, null::timestamptz as run_at,
       null::timestamptz as started_at, null::timestamptz as finished_at, null::boolean as sealed,
       null::boolean as erased;
drop trigger if exists enqueue on jobs;

do $$
begin
  execute coalesce((
    select 'drop function ' || string_agg(oid::regprocedure::text, ', ') from pg_proc
    where pronamespace = 'surefoot'::regnamespace
      and proname not in ('enqueue', 'signal', 'backlog', 'as_producer', 'as_worker', 'as_task', 'as_admin')), '');
end $$;
