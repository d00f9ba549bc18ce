-- What is enqueued on `ctx.conn` stays inside its run's tenant and encryption.

-- Once a session has had a setting, nothing makes it null again. So all other sessions skip the rest of this file.
create or replace function session_has_run_jobs() returns boolean
language sql stable
return current_setting('surefoot.job', true) is not null;

-- The job whose transaction this is.
create or replace function enclosing_job() returns uuid
language sql stable
return nullif(current_setting('surefoot.job', true), '')::uuid;

create or replace function enclosing_tenant() returns text
language plpgsql stable as $$
begin
  return (select tenant from job where id = enclosing_job());
end $$;

create or replace function or_inherited(tenant text) returns text
language sql stable
return coalesce(tenant, case when session_has_run_jobs() then enclosing_tenant() end);

create or replace function refuse_other_tenant() returns void
language sql
return refuse('in a tenant''s run, the role of ctx.conn may enqueue only for that tenant: leave out `tenant`');

create or replace function check_boundaries(kind text, for_tenant text, payloads text) returns void
language plpgsql as $$
begin
  if seals(enclosing_job()) and has_plaintext(payloads) then
    perform refuse('the payload of %s must be sealed, since the job that enqueues it is: enqueue it from Python, '
                   'or pass its JSON through surefoot.seal()', kind);
  end if;
  if not has_function_privilege(caller(), badge('producer'), 'execute') and not may_read_content() then
    if enclosing_tenant() is not null and for_tenant is distinct from enclosing_tenant() then
      perform refuse_other_tenant();
    end if;
    insert into acted_for (tenant) values (for_tenant);
  end if;
end $$;

-- Before a run commits. Its statements can change `surefoot.job` and change it back, but cannot reach `acted_for`.
create or replace function check_transaction_of(of_job uuid) returns void
language plpgsql as $$
begin
  if enclosing_job() is distinct from of_job then
    perform refuse('the task ended the transaction of ctx.conn itself: use ctx.conn.transaction() for a savepoint');
  end if;
  perform from acted_for a join job j on j.id = of_job
  where a.transaction = pg_current_xact_id() and j.tenant is not null and a.tenant is distinct from j.tenant;
  if found then
    perform refuse_other_tenant();
  end if;
end $$;
