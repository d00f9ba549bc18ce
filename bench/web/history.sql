-- A made-up history of `bench.jobs` jobs over three days, written straight into the tables.
--
-- A fifth have one of 200 tenants and a twentieth a key. The newest 2% are ready and 0.4% scheduled, one row each.
-- Of the rest, 0.4% failed and 0.04% each are uncertain or cancelled. The rare kind, tenant and code are among the
-- very oldest, where a search that goes newest first reaches them last. The oldest job has 10,000 children and a stream
-- of 100,000 chunks, and there are up to 100,000 schedules with up to ten runs each. It needs 11,000 jobs or more.
set search_path = surefoot;

create temporary table plan as
select id_at((epoch(at) * 4096000)::bigint, substr(int8send(hashint8extended(n, 0)), 2)) as id, n, at,
       case when n between 1 and 20 then 'rare'
            else (array['render', 'notify', 'sync', 'index', 'resize', 'export', 'charge', 'digest'])[1 + n % 8] end as kind,
       case when n between 21 and 40 then 'rare' when n % 5 = 0 then 'tenant-' || n / 5 % 200 end as tenant,
       case when n % 20 = 3 then 'key-' || n end as key,
       case when n > total * 0.996 then 'scheduled' when n > total * 0.976 then 'ready'
            when n between 41 and 45 or n % 251 = 0 then 'failed' when n % 2503 = 0 then 'uncertain'
            when n % 2521 = 0 then 'cancelled' else 'succeeded' end as place
from (select current_setting('bench.jobs')::bigint) t (total), generate_series(1, total) n,
     lateral (select now() - interval '3 days' * (1 - n::float8 / total)) created (at);

insert into job (id, created_at, run_at, kind, queue, tenant, key, error_code, error, payload)
select id, at, case place when 'scheduled' then at + interval '1 year' else at end, kind, 'queue-' || n % 4, tenant, key,
       case when n between 41 and 45 then 'rare' when place = 'uncertain' then 'lost'
            when place = 'failed' then (array['error', 'timeout', 'rejected'])[1 + n % 3] end,
       case when place = 'failed' then 'ValueError: made up' end, format('{"number":%s}', n)::json
from plan;

insert into job_name select name_digest(kind, tenant, key, null), id from plan where key is not null;
insert into scheduled (id, run_at, kind, queue)
select id, at + interval '1 year', kind, 'queue-' || n % 4 from plan where place = 'scheduled';
insert into ready (route, tenant, due, id, size)
select route(kind, 'queue-' || n % 4, null, 0), tenant_digest(tenant), epoch(at), id, 20
from plan where place = 'ready';

delete from plan where place in ('scheduled', 'ready');
create temporary table ending as  -- in groups, and up to now, as behind that backlog
select array_agg(id) as ids, place::state as state, kind, max(at) + (now() - (select max(at) from plan)) as at
from plan group by n / 80, place, kind;
insert into outcome (id, started_at, finished_at, attempts, state)
select unnest(ids), at - interval '1 s' * random(), at, 1, state from ending order by 1;
insert into retention_queue (at, state, kind, ids) select at, state, kind, ids from ending order by at;
insert into tally (jobs, state, kind, queue) select count(*), place::state, kind, 'queue-' || n % 4 from plan group by 2, 3, 4;

create temporary table oldest as select id, n, at from plan where n <= 10001;
insert into step (job_id, name, turn, call, state, started_at, finished_at)
select id, 'parts', 0, 'gather', 'done', at, at + interval '1 minute' from oldest where n = 1;
insert into child (parent_id, step, position, id)
select p.id, 'parts', c.n - 1, c.id from oldest p, oldest c where p.n = 1 and c.n > 1;
update job j set parent_id = c.parent_id from child c where j.id = c.id;
insert into chunks (job_id, stream, position, count, size, token, stored_at, is_inside, sealed, discards, content)
select id, 'answer', position, 1, 7, 1, at, false, false, '{}', '"word "'
from oldest, generate_series(1, 100000) position where n = 1;

insert into schedule (id, name, tenant, kind, expression, tz, options, payload, declared_at, fired_at, due_at, tick_jobs)
select schedule_id(tenant, name), name, tenant, 'sync', '0 2 * * *', 'Europe/Berlin', '{"kind": "sync"}', '{}',
       now(), now(), now() + interval '1 day', ids
from (select 'sync-account-' || n % 100000 as name, 'tenant-' || n % 200 as tenant, array_agg(id) as ids
      from plan where n <= 1000000 group by 1, 2) made;
