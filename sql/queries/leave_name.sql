INSERT INTO webhooks_internal.former_name VALUES ($1, $2, $3) ON CONFLICT DO NOTHING
