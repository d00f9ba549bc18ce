-- What each worker said, and was told, at its last renewal. `renew` shares the duties out by these.
alter table worker
  add team    text,                            -- the same for workers that can stand in for each other
  add load    real not null default 1,         -- the share of its slots that is taken
  add watches boolean not null default false;  -- it listens and polls for its team
