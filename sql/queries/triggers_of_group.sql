SELECT relation, owner, namespace, schema_name, table_name, name, is_subscriber, definition
FROM webhooks_internal.watch_trigger WHERE is_subscriber AND parent = 0 AND strpos(definition, $1) > 0 ORDER BY oid
