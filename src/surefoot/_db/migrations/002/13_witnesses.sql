-- What each worker process was last told, so that it can say whether the database has gone back in time. A row outlives
-- its worker's, so a process that finds its own missing knows that it was lost.
create table witness (
  id          bigint primary key,
  worker_id   bigint not null,                -- a process takes a new one when it has lost its lease
  beat        bigint not null,                -- counts its calls
  seen_at     timestamptz not null,
  incarnation bigint not null,
  vouches     boolean                         -- that nothing was lost on the way to that incarnation; null: cannot say
);

-- Since when a new incarnation has been waiting for witnesses.
alter table database_identity add successor bigint, add successor_since timestamptz;

-- There are new traits, which are taken at the next look.
update database_identity set incarnation = 0;
