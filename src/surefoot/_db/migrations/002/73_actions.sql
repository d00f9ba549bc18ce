-- How often a person has retried or resolved the job. Null is never, so that an enqueue pays nothing.
alter table job add revision integer;

-- The schedule, signal or step that an action was about, and the schedule's tenant.
alter table action add name text, add tenant text;

-- So that a record still says which jobs they were once they are deleted.
alter table action_job add kind text, add tenant text;
update action_job a set kind = j.kind, tenant = j.tenant from job j where j.id = a.job_id;
