-- What jobs have emitted. A row holds consecutive chunks of one stream, which were written together.
create table chunks (
  job_id    uuid,
  stream    text,
  position  integer,                          -- of the first; a stream counts from 1
  count     integer not null,
  size      integer not null,                 -- of their JSON, in bytes
  token     bigint not null,
  stored_at timestamptz not null,
  step      text,                             -- that was under way
  is_inside boolean not null,                 -- whether that step's own function emitted them
  sealed    boolean not null,
  discards  integer[] not null,               -- the positions that the first of them takes back
  content   text,                             -- JSON texts, separated by chr(30). Null once they are forgotten
  primary key (job_id, stream, position)
);
