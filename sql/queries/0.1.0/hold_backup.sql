-- This schema has no column for the backup start, so the statement returned puts it in a comment until the update.
UPDATE webhooks_internal.node SET token = NULL WHERE obj_description(tableoid, 'pg_class') IS DISTINCT FROM $1
RETURNING format('COMMENT ON TABLE webhooks_internal.node IS %L', $1)
