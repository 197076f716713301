-- A partition's trigger is a clone. Its watch belongs to the table where it was defined.
WITH RECURSIVE lineage AS (
  SELECT * FROM webhooks_internal.watch_trigger WHERE oid = $1
  UNION ALL
  SELECT t.* FROM lineage JOIN webhooks_internal.watch_trigger t ON t.oid = lineage.parent
)
SELECT oid, relation, owner, namespace, schema_name, table_name, name, is_subscriber, definition FROM lineage WHERE parent = 0
