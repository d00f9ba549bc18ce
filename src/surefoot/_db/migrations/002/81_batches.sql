-- Tasks that take several jobs in one call.
alter table worker_task
  add batch_size integer,                     -- null: it takes one job at a time
  add batch_wait float8;
alter table job add batch_limit integer;      -- it was in a larger batch than this, which broke
alter table permit add is_batch boolean not null default false;  -- then it counts once, and not for each job

-- With a `batch_size`, `depth` counts batches.
alter type pick add attribute batch_size integer, add attribute batch_wait float8;
