create table if not exists quotes (
  id uuid primary key default gen_random_uuid(),
  customer text not null,
  amount numeric(12, 2) not null,
  months integer not null,
  job_id uuid not null
);

alter table quotes alter amount type numeric(12, 2);  -- 0.1 kept whole amounts

-- A role for PHP and one for the worker. `surefoot grant` gives each its rights in the queue.
do $$ begin
  create role forms_web login;
  create role forms_worker login;
exception when duplicate_object then null;
end $$;

grant select, insert on quotes to forms_web;
