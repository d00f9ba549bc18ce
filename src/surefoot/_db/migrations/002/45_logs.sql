-- The last lines that each run has logged, for tasks with `capture_logs`.
create table log_line (
  job_id  uuid,
  attempt integer,
  number  bigint,                             -- counts from 1 in each run
  line    text not null,
  primary key (job_id, attempt, number)
);
