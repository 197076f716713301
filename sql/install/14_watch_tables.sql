
-- The names that watched tables had before they were dropped or renamed, until a table of that name is watched.
CREATE TABLE webhooks_internal.former_name (
  schema_name text COLLATE "C" NOT NULL,
  table_name text COLLATE "C" NOT NULL,
  event text NOT NULL,
  PRIMARY KEY (schema_name, table_name)
);
SELECT pg_extension_config_dump('webhooks_internal.former_name', '');

-- A transaction with events to make at commit inserts a row, only to queue this trigger, and deletes it at once.
CREATE UNLOGGED TABLE webhooks_internal.commit_call () WITH (vacuum_truncate = off);
CREATE FUNCTION webhooks_internal.before_commit() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_before_commit';
CREATE CONSTRAINT TRIGGER make_events AFTER INSERT ON webhooks_internal.commit_call INITIALLY DEFERRED
FOR EACH ROW EXECUTE FUNCTION webhooks_internal.before_commit();
ALTER TABLE webhooks_internal.commit_call ENABLE ALWAYS TRIGGER make_events;

-- Commits that tell of the same subscriber meet in this key. Each deletes its row at once.
-- It is logged, because a prepared transaction must still have its turns after a crash or a failover.
CREATE TABLE webhooks_internal.subscriber_turn (
  digest bigint PRIMARY KEY,
  holder xid NOT NULL -- The whole transaction, where xmin may be a subtransaction.
) WITH (vacuum_truncate = off);
