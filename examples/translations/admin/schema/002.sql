-- The files that a branch has imported. An export is such a file with the branch's texts filled in.
create table templates (
  tenant      tenant_id,
  id          random_id,
  branch      uuid not null,
  name        text not null,
  format      text not null,
  locales     text[] not null,
  keys        text[] not null,  -- also those that have no text yet
  options     jsonb not null,   -- how to read it
  content     bytea not null,
  imported_at timestamptz not null default now(),
  primary key (tenant, id),
  unique (tenant, branch, name, locales),
  foreign key (tenant, branch) references branches on delete cascade
);

alter table templates enable row level security;
create policy own_tenant on templates using (tenant = (select proven_tenant()));
grant select, insert, update, delete on templates to translations_app;

-- Who is signed in to the panel. A session lasts only for as long as the token that began it.
create table sessions (
  tenant      tenant_id,
  cookie_hash bytea,
  member      uuid not null,
  token_hash  bytea not null,
  expires_at  timestamptz not null,
  primary key (tenant, cookie_hash),
  foreign key (tenant, member) references users
);

alter table sessions enable row level security;
create policy own_tenant on sessions using (tenant = (select proven_tenant()));
grant select, insert, delete on sessions to translations_app;

alter table operations add request_id text;
create index on operations (tenant, project, created_at);

-- It has no primary key, without which a database that publishes its tables refuses deletes.
alter table attachments replica identity full;
-- PostgreSQL 18 also refuses them, and updates, if a generated column is in the key.
alter table entries alter key_hash drop expression, add check (key_hash = key_hash(key));
