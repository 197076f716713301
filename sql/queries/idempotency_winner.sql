SELECT event_id FROM webhooks_internal.idempotency WHERE account = $1 AND key = $2
