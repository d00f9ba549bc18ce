-- Where documents come from. Only an operator writes this table: the web side names its rows by id.
create table if not exists adapter (
  id bigint generated always as identity primary key,
  name text not null,
  kind text not null check (kind in ('folder', 'git')),
  location text not null,
  exclude text[] not null default '{.*,__pycache__,node_modules,site-packages}',  -- patterns for any part of a path
  job_id uuid,
  previous_job_id uuid,
  unique (kind, location)
);

-- One file. There is no column for "running" or for an error: the jobs know that, also after a crash.
create table if not exists source (
  id bigint generated always as identity primary key,
  adapter_id bigint not null references adapter on delete cascade,
  path bytea not null,  -- a file's name need not be UTF-8
  sha256 bytea,
  outcome text check (outcome in ('indexed', 'binary', 'too large')),
  job_id uuid,
  previous_job_id uuid,
  unique (adapter_id, path)
);

create table if not exists chunk (
  source_id bigint references source on delete cascade,
  position integer,
  body text not null,
  words tsvector generated always as (to_tsvector('english', body)) stored,
  primary key (source_id, position)
);

create index if not exists chunk_words on chunk using gin (words);
