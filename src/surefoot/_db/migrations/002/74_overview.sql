-- An entry whose jobs were deleted while an earlier entry still lists them. Nobody has to wait for a lock on that one.
alter table retention_queue add deleted boolean;

-- The last runs of a schedule, newest first.
alter table schedule add tick_jobs uuid[];

-- Those beside its ticks. A transaction that fires a schedule must not lock it, or its ticks would wait.
create table manual_run (
  schedule_id text collate "C" not null,
  job_id      uuid not null                   -- the same for runs that coalesce
);
alter table manual_run replica identity full;
create index manual_run_in_order on manual_run (schedule_id, job_id);
