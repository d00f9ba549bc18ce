create table if not exists quotes (
  id uuid primary key default gen_random_uuid(),
  customer text not null,
  amount integer not null,
  months integer not null,
  job_id uuid not null
);
