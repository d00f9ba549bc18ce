-- The order in which durable calls ended. Those of version 1 get their positions when their job next runs.
alter table step
  add position integer,                       -- in that order. A `step` that raised is 'failed', and has one too
  add inside   text,                          -- the step whose function made this call
  add depth    integer,                       -- how many calls its run had got past, with this one
  add elapsed  float8,                        -- seconds since its run's first call
  add blamed   boolean not null default false; -- the last failure was here, so getting past it restores the attempts

create type step_place as (position integer, inside text, depth integer, elapsed float8);
