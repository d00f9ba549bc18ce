-- Bearer tokens, and the dashboard's sessions. A producer can only check a secret that it has been shown.

-- A token that has ended stays on the list for a year, as do the records of actions that name it.
create or replace function create_token(
  token_id text, secret_digest text, token_name text, of_tenant text, of_kinds json, is_admin boolean, seconds float8)
returns boolean
language plpgsql as $$
begin
  delete from api_token where least(revoked_at, expires_at) < now() - interval '1 year';
  insert into api_token (id, digest, created_at, expires_at, admin, name, tenant, kinds)
  values (token_id, secret_digest, clock_timestamp(), clock_timestamp() + make_interval(secs => seconds), is_admin,
          token_name, of_tenant, case when of_kinds is not null then array(select json_array_elements_text(of_kinds)) end);
  return found;
end $$;

create or replace function list_tokens()
returns table (id text, name text, tenant text, kinds text[], admin boolean, created_at timestamptz,
               expires_at timestamptz, revoked_at timestamptz, valid boolean)
language plpgsql stable as $$
begin
  return query
  select t.id, t.name, t.tenant, t.kinds, t.admin, t.created_at, t.expires_at, t.revoked_at,
         t.revoked_at is null and (t.expires_at > clock_timestamp()) is not false
  from api_token t order by t.created_at;
end $$;

-- Gives whether there is such a token. `forget` also takes it off the list.
create or replace function revoke_token(of_token text, forget boolean) returns boolean
language plpgsql as $$
begin
  if forget then
    delete from api_token where id = of_token;
  else
    update api_token set revoked_at = coalesce(revoked_at, clock_timestamp()) where id = of_token;
  end if;
  return found;
end $$;

-- What each digest, of a token or of a session, may do now.
create or replace function authenticate(digests text[])
returns table (digest text, id text, name text, tenant text, kinds text[], admin boolean)
language plpgsql stable as $$
begin
  return query
  select u.digest, t.id, t.name, t.tenant, t.kinds, t.admin
  from unnest(digests) u (digest), lateral (
    select * from api_token a where a.digest = u.digest
    union all
    select a.* from web_session s join api_token a on a.id = any(array[s.token_id])
    where s.digest = u.digest and s.expires_at > clock_timestamp()
    limit 1) t
  where t.revoked_at is null and (t.expires_at > clock_timestamp()) is not false;
end $$;

create or replace function open_session(token_digest text, session_digest text, seconds float8) returns boolean
language plpgsql as $$
begin
  delete from web_session where expires_at < clock_timestamp();
  insert into web_session (digest, token_id, expires_at)
  select session_digest, id, clock_timestamp() + make_interval(secs => seconds)
  from api_token where digest = token_digest;
  return found;
end $$;

-- Why `authenticate` refuses a session: 'revoked', 'token_expired' or 'expired'.
create or replace function why_session_ended(session_digest text) returns text
language plpgsql stable as $$
begin
  return coalesce((
    select case when t.id is null or t.revoked_at is not null then 'revoked'
                when t.expires_at <= clock_timestamp() then 'token_expired' end
    from web_session s left join api_token t on t.id = s.token_id where s.digest = session_digest), 'expired');
end $$;

create or replace function close_session(session_digest text) returns boolean
language plpgsql as $$
begin
  delete from web_session where digest = session_digest;
  return found;
end $$;

select allow('{producer}', 'authenticate');
select allow('{admin}', 'create_token', 'list_tokens', 'revoke_token', 'open_session', 'close_session',
             'why_session_ended');
