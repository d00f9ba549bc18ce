-- A job's own timeout and retry policy, and its metadata.
alter table job
  add overrides jsonb,                        -- those fields of `worker_task` in which it differs from its task
  add meta json;                              -- content, as the payload is
alter type batch add attribute overrides jsonb, add attribute meta text;

-- `enqueue` gains arguments, which makes it another function. It keeps its grants. The old one stays under another
-- name, since a view or function of the user's may be bound to it.
do $$
declare
  old regprocedure := (select oid from pg_proc where pronamespace = 'surefoot'::regnamespace and proname = 'enqueue');
  arguments text := pg_get_function_arguments(old);
  grantee text;
begin
  if old is null then
    return;
  end if;
  execute format('alter function %s rename to enqueue_v1', old);
  execute format('create function enqueue(%s, timeout interval default null, retry jsonb default null, '
                 'meta jsonb default null) returns uuid language plpgsql as ''begin end''', arguments);
  for grantee in
    select acl.grantee::regrole from pg_proc p, aclexplode(p.proacl) acl where p.oid = old and acl.grantee <> 0
  loop
    execute format('grant execute on function enqueue to %s', grantee);
  end loop;
end $$;
