DELETE FROM webhooks_internal.former_name WHERE schema_name = $1 AND table_name = $2 RETURNING event
