-- The tenants for which an open transaction of the role `task` has enqueued. Rows that have committed mean nothing.
create unlogged table acted_for (
  transaction xid8 not null default pg_current_xact_id(),
  tenant      text
);
create index acted_for_by_transaction on acted_for (transaction);
