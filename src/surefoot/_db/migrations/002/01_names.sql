-- The field's usual words for four tables.
alter type alarm_purpose rename to timer_purpose;
alter table alarm rename to timer;
alter table holder rename to lock_holder;
alter table identity rename to database_identity;
alter table ended rename to retention_queue;
alter index alarm_by_time rename to timer_by_time;
alter index holder_pkey rename to lock_holder_pkey;
alter index identity_pkey rename to database_identity_pkey;
alter index ended_by_kind rename to retention_queue_by_kind;
alter index ended_by_time rename to retention_queue_by_time;
