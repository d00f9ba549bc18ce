-- Roles other than the owner reach no table. They call the functions that are named to `allow`, which run as the owner.

delete from access;

-- A worker and an admin can do all that a producer can.
create or replace function allow(levels access_level[], variadic routines text[]) returns void
language sql
begin atomic
  insert into access
  select level, routine
  from unnest(levels || case when 'producer' = any(levels) then '{worker,admin}'::access_level[] end) level,
       unnest(routines) routine
  on conflict do nothing;
end;

-- A role has a level if it may execute that level's badge. So dumps, `drop owned` and inheritance need no help.
create or replace function as_producer() returns boolean language sql return true;
create or replace function as_worker() returns boolean language sql return true;
create or replace function as_task() returns boolean language sql return true;
create or replace function as_admin() returns boolean language sql return true;

create or replace function badge(level access_level) returns regprocedure
language sql stable
return format('surefoot.as_%s()', level)::regprocedure;

-- Unlike `current_user`, this stays the same inside a function that runs as the owner.
create or replace function caller() returns name
language sql stable
return coalesce(nullif(current_setting('role'), 'none'), session_user);

create or replace function owner() returns regrole
language sql stable
return (select nspowner from pg_namespace where nspname = 'surefoot');

create or replace function access_levels() returns text[]
language plpgsql stable as $$
begin
  return array(select 'owner' where pg_has_role(caller(), owner(), 'usage'))
    || array(select level::text from unnest(enum_range(null::access_level)) level
             where has_function_privilege(caller(), badge(level), 'execute'));
end $$;

create or replace function may_read_content() returns boolean
language plpgsql stable as $$
begin
  return has_function_privilege(caller(), badge('worker'), 'execute')
    or has_function_privilege(caller(), badge('admin'), 'execute');
end $$;

create or replace function schema_version(out version integer, out compatible_from integer)
language plpgsql stable as $$
begin
  select coalesce(max(m.version), 0), coalesce(max(m.compatible_from), 0) into version, compatible_from from migration m;
end $$;

create or replace function revoke_all(grantee text) returns void
language plpgsql as $$
begin
  execute format('revoke all on all functions in schema surefoot from %1$s; '
                 'revoke all on all tables in schema surefoot from %1$s; '
                 'revoke all on all sequences in schema surefoot from %1$s; '
                 'revoke all on schema surefoot from %1$s', grantee);
end $$;

-- Give a role the rights of these levels, and no others.
create or replace function set_levels(grantee regrole, levels access_level[]) returns void
language plpgsql as $$
begin
  perform revoke_all(grantee::text);
  if levels = '{}' then
    return;
  end if;
  execute format('grant usage on schema surefoot to %1$s; grant execute on function %2$s to %1$s', grantee, (
    select string_agg(oid::regprocedure::text, ', ') from pg_proc
    where pronamespace = 'surefoot'::regnamespace
      and (proname = any(array(select routine from access where level = any(levels)))
           or oid = any(array(select badge(level) from unnest(levels) level)))));
  if levels <> '{task}' then
    execute format('grant select, insert on jobs to %s', grantee);
  end if;
end $$;

create or replace function grantees() returns table (grantee regrole, levels access_level[])
language sql stable
begin atomic
  select acl.grantee::regrole, array_agg(distinct level)
  from unnest(enum_range(null::access_level)) level join pg_proc p on p.oid = badge(level), aclexplode(p.proacl) acl
  where acl.grantee not in (0, p.proowner) group by 1;
end;

-- Add a level to a role, or take it away. Gives the levels that the role now has, and whether the owner can end the
-- role's sessions, as it must when a run dies inside a transaction.
create or replace function change_access(
  role_name text, level access_level, granted boolean, out levels text[], out owner text, out can_end_sessions boolean)
language plpgsql as $$
declare
  grantee_id regrole := (select oid from pg_roles where rolname = role_name);
begin
  if grantee_id is null then
    perform refuse('there is no role %s: create it first, as in `create role %1$s login password ''...''`',
                   quote_ident(role_name));
  elsif pg_has_role(grantee_id, owner(), 'member') then
    perform refuse(
      '%s already has every right, as the schema''s owner, a member of it or a superuser: name another role',
      grantee_id::text);
  end if;
  perform pg_advisory_xact_lock(hashtextextended('surefoot.migrate', 0));
  levels := array_remove(coalesce((select g.levels from grantees() g where grantee = grantee_id), '{}'), level)
    || case when granted then array[level] end;
  perform revoke_all('public'), set_levels(grantee_id, levels::access_level[]);
  owner := owner();
  can_end_sessions := pg_has_role(owner(), 'pg_signal_backend', 'usage') or pg_has_role(owner(), grantee_id, 'usage');
end $$;

-- At each migration. Everybody may execute a new function, and one that was restored without its rights.
create or replace function apply_access() returns void
language plpgsql as $$
begin
  perform revoke_all('public');
  perform set_levels(grantee, levels) from grantees();
end $$;

select allow('{producer,task}', 'schema_version', 'access_levels', 'may_read_content');
