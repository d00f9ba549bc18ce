-- The HTTP API and the dashboard. Tokens and session cookies are random, so a plain SHA-256 of each is all that is kept.
create table api_token (
  id         text primary key,
  digest     text not null unique,
  created_at timestamptz not null,
  expires_at timestamptz,
  revoked_at timestamptz,
  admin      boolean not null,
  name       text,
  tenant     text,
  kinds      text[]                           -- null: all
);

create table web_session (
  digest     text primary key,
  token_id   text not null,
  expires_at timestamptz not null
);

-- Who did what over HTTP. A record outlives its jobs.
create table action (
  id    uuid primary key,
  at    timestamptz not null,
  actor text not null,
  verb  text not null,
  queue text,
  jobs  bigint not null
);
create index action_by_time on action (at);

create table action_job (
  action_id uuid,
  job_id    uuid,
  primary key (action_id, job_id)
);
create index action_job_by_job on action_job (job_id);

-- For searches. A job with no tenant, key or error is in none. They hold hashes, since the text may be too long.
create index job_by_tenant on job (hashtext(tenant), id) where tenant is not null;
create index job_by_key on job (hashtext(key), id) where key is not null;
create index job_by_code on job (hashtext(error_code), id) where error_code is not null;
