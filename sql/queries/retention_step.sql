SELECT * FROM webhooks_internal.retention_step($1, $2)
