-- Telling the job that takes its hosts down from those that were only there.

-- The job's runs that were lost with their worker, by token: 'present', 'blamed' if that spent an attempt, or 'cleared'
-- once the worker has turned out to be alive.
alter table job add losses jsonb;

-- Version 1 had one lane for all suspects, and a higher count now means another.
update job set crashes = 2 where crashes > 2;
