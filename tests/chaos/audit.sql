-- The application's own tables, and triggers that keep what surefoot overwrites or deletes.
create schema chaos;

create table chaos.purchase (number integer not null);  -- written in the transaction of an enqueue
create table chaos.write (job uuid not null, attempt integer not null, about uuid);
create table chaos.ending (position bigint generated always as identity, job uuid, state text);
create table chaos.claim (jobs uuid[], attempt integer, token bigint, worker bigint, host text, at timestamptz);
create table chaos.lapse (worker bigint, silence interval);
create table chaos.firing (schedule text, at timestamptz);
create table chaos.probe (at timestamptz);

create function chaos.note_endings() returns trigger language plpgsql as $$
begin
  insert into chaos.ending (job, state) select id, state from added;
  return null;
end $$;
create trigger audit after insert on surefoot.outcome referencing new table as added
for each statement execute function chaos.note_endings();

create function chaos.note_claim() returns trigger language plpgsql as $$
begin
  insert into chaos.claim values (new.ids, new.attempt, new.token, new.worker_id, session_user, new.started_at);
  return null;
end $$;
create trigger audit after insert on surefoot.running
for each row execute function chaos.note_claim();

create function chaos.note_lapse() returns trigger language plpgsql as $$
begin
  insert into chaos.lapse values (new.id, clock_timestamp() - new.renewed_at);
  return null;
end $$;
create trigger audit after update of lost on surefoot.worker
for each row when (new.lost and not old.lost) execute function chaos.note_lapse();

create function chaos.note_firing() returns trigger language plpgsql as $$
begin
  insert into chaos.firing values (new.name, new.fired_at);
  return null;
end $$;
create trigger audit after update of fired_at on surefoot.schedule
for each row when (new.fired_at is distinct from old.fired_at) execute function chaos.note_firing();
