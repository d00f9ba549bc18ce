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
  primary key (source_id, position)
);

-- Search ignores accents and case, whatever the database's locale.
create extension if not exists unaccent;

create or replace function folded(body text) returns text immutable parallel safe
return lower(unaccent('unaccent', normalize(body, nfkc)) collate "und-x-icu");

-- Punctuation, symbols and emoji become "_", which only parts words. PostgreSQL would take a/b for one word, and skip
-- <b> as a tag.
create or replace function unpunctuated(body text) returns text immutable parallel safe
return regexp_replace(body, '[!#-,./:-@[-`{-~\u00a1-\u00bf\u060c\u061b\u061f\u06d4\u0964\u0965\u2010-\u205e\u20a0-\u20cf\u2190-\u2bff'
  '\u3001-\u3003\u3008-\u3011\ufe0f\U0001f300-\U0001faff]', '_', 'g');

create or replace function terms_of(body text) returns tsvector immutable parallel safe
return to_tsvector('english', translate(unpunctuated(folded(body)), '"-', '__'));

-- A query keeps its quotes, and a minus at the start of a word. So a/b and a-b are phrases.
create or replace function query_of(words text) returns tsquery immutable parallel safe
return websearch_to_tsquery('english', regexp_replace(unpunctuated(folded(words)), '(?<=\S)-|-(?![^\s-])', '_', 'g'));

-- Version 0.1 had `words` in the place of `terms`, and took logs with colours for binary: the next sync reads those again.
do $$ begin
  if exists (select from pg_attribute where attrelid = 'chunk'::regclass and attname = 'words') then
    alter table chunk drop column words;
    update source set sha256 = null where outcome = 'binary';
  end if;
end $$;

alter table chunk add column if not exists terms tsvector generated always as (terms_of(body)) stored;
create index if not exists chunk_terms on chunk using gin (terms);
