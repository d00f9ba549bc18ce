-- Every ready job has a row of its own, and the jobs of one route that are claimed together share a row of `running`.

drop type pick, claimed;
alter table ready rename to ready_1;
alter table running rename to running_1;
alter table permit rename to permit_1;
drop index ready_in_line;
alter table running_1 drop constraint running_pkey;
alter table permit_1 drop constraint permit_pkey;

-- No index on id: `route`, `tenant` and `due` follow from the job's row.
create table ready (
  due        float8 not null,                 -- run_at in epoch seconds, so that a worker's cursor is exact
  id         uuid not null,
  expires_at timestamptz,
  size       integer not null,                -- bytes of payload
  parked     boolean not null default false,  -- its lane is `throttled`
  route      text collate "C" not null,
  tenant     text collate "C" not null        -- a digest
);
insert into ready (due, id, expires_at, size, route, tenant)
select due, unnest(id || others), expires_at, size / cardinality(id || others),
       array_to_string(parts[1:3] || parts[5], chr(31)), parts[4]
from ready_1, string_to_array(lane, chr(31)) parts;
create index ready_in_line on ready (route, parked, tenant, due, id);
alter table ready replica identity full;

-- Lanes whose jobs are parked, since their tenant has used up a rate.
create table throttled (
  route  text collate "C",
  tenant text collate "C",
  until  timestamptz not null,
  primary key (route, tenant)
);
create index throttled_by_time on throttled (until);

-- A row loses each job as its run ends, and goes with the last.
create table running (
  token      bigint primary key,
  worker_id  bigint not null,
  started_at timestamptz not null,
  attempt    integer not null,
  plain      boolean not null,                -- no lock or parent waits for their end
  limited    boolean not null,                -- it has rows in `permit`
  kind       text not null,
  queue      text not null,
  own_queue  text,                            -- as in `job`
  span       int8range not null,              -- of `id_rank`: finds a job's row with one index entry for all its jobs
  ids        uuid[] not null
);
alter table running alter ids set storage plain;
create index running_by_span on running using gist (span);

-- A bucket is a limit, or one tenant's part of it. Each job in that row of `running` counts against it.
create table permit (
  bucket uuid,
  token  bigint,
  primary key (bucket, token)
);
create index permit_by_token on permit (token);

with runs as materialized (
  select *, nextval('token') as own_token, ('x' || left(replace(job_id::text, '-', ''), 16))::bit(64)::bigint as rank
  from running_1, unnest(id || others) job_id
), permitted as (
  insert into permit (bucket, token) select bucket, own_token from permit_1 join runs using (job_id)
)
insert into running (token, worker_id, started_at, attempt, plain, limited, kind, queue, own_queue, span, ids)
select own_token, worker_id, started_at, attempt, plain, not plain, kind, queue, (select queue from job where id = job_id),
       int8range(rank, rank, '[]'), array[job_id]
from runs;

drop table ready_1, running_1, permit_1;

-- What a worker wants from one lane: at most `depth` jobs after a cursor. The lanes of one `merge` yield `share` jobs
-- between them, oldest first. Those with one `leader`, a position in the list, share rows of `running`.
create type pick as (
  route text, tenant text, due float8, id uuid, depth integer, merge integer, share integer,
  leader integer, per_row integer, queue text, limited boolean, buckets uuid[]
);

-- The first rows of a pick's lane, locked. `found` is how many there were before any were left for a later claim.
create type offer as (
  pick integer, leader integer, found integer, places tid[], ids uuid[], dues float8[], sizes integer[]
);

do $$
declare
  name text;
begin
  foreach name in array '{ready,throttled,running,permit}'::text[] loop
    execute format(
      'alter table %I set (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000, '
      'autovacuum_vacuum_cost_delay = 0, vacuum_truncate = off)', name);
  end loop;
end $$;
