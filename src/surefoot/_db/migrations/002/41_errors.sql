-- What a replay needs to raise a step's error again, and to fire an `asyncio.timeout` that is around a wait.
alter table step
  add error    text,                           -- JSON, as content
  add passed   boolean not null default false, -- the task has gone past that error
  add guessed  boolean not null default false, -- getting here restored the attempts of a failure in no known step
  add timeouts float8[],                       -- around a wait, outermost first, in seconds from `started_at`
  add cut_by   integer;                        -- which of those, from 0, is the cause of `wake_at`
