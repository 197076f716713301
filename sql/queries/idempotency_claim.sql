INSERT INTO webhooks_internal.idempotency VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING event_id
