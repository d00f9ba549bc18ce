-- How many jobs have each outcome. Writers only append differences, so none waits for another, and retention adds
-- them up.
create table tally (
  jobs  bigint not null,
  state state not null,
  kind  text not null,
  queue text                                  -- as in `job`
) with (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000, autovacuum_vacuum_cost_delay = 0,
        vacuum_truncate = off);
alter table tally replica identity full;
create index tally_by_state on tally (state);  -- `is_half_restored` expects an index on every table

insert into tally (jobs, state, kind, queue)
select count(*), state, kind, queue from outcome join job using (id) group by 2, 3, 4;
