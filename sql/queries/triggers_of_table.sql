SELECT oid, relation, owner, namespace, schema_name, table_name, name, is_subscriber, definition
FROM webhooks_internal.watch_trigger WHERE relation = $1 AND parent = 0
