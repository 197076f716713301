SELECT id, type, schema_version, created_at, state_version, data FROM webhooks_internal.event WHERE ctid = ANY ($1)
