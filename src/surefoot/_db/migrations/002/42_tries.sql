-- A step's tries. One that waits for its next is 'open', with `wake_at`.
alter table step
  add tries         integer not null default 0, -- spent of its own retry policy
  add failures      jsonb,                      -- the latest tries that failed, timed from the job's `created_at`
  add running_since timestamptz,                -- noted only of a try that takes a while
  add running_token bigint;

alter table event add waiting_for text;         -- JSON
