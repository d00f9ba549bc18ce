-- The application's own tables, and triggers that keep what surefoot overwrites or deletes.
create schema chaos;

create table chaos.purchase (number integer not null);  -- written in the transaction of an enqueue
create table chaos.write (job uuid not null, attempt integer not null, about uuid);
create table chaos.ending (position bigint generated always as identity, job uuid, state text);
create table chaos.rated_claim (job uuid, token bigint, at timestamptz);
create table chaos.firing (at timestamptz);

create function chaos.note_endings() returns trigger language plpgsql as $$
begin
  insert into chaos.ending (job, state) select id, state from added;
  return null;
end $$;
create trigger audit after insert on surefoot.outcome referencing new table as added
for each statement execute function chaos.note_endings();

create function chaos.note_claim() returns trigger language plpgsql as $$
begin
  insert into chaos.rated_claim select unnest(new.ids), new.token, new.started_at;
  return null;
end $$;
create trigger audit after insert on surefoot.running
for each row when (new.kind = 'rated') execute function chaos.note_claim();

create function chaos.note_firing() returns trigger language plpgsql as $$
begin
  insert into chaos.firing values (new.fired_at);
  return null;
end $$;
create trigger audit after update of fired_at on surefoot.schedule
for each row when (new.fired_at <= clock_timestamp()) execute function chaos.note_firing();
