SELECT key FROM webhooks_internal.visible_endpoint WHERE account = $1 AND id = $2 AND deleted_at IS NULL
