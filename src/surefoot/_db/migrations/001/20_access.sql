-- Which roles may call which functions. `allow` fills this anew whenever the functions are applied.
create type access_level as enum ('producer', 'worker', 'task', 'admin');
create table access (
  level   access_level,
  routine text,
  primary key (level, routine)
);
