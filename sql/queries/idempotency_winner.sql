SELECT i.event_id, (SELECT v.type FROM webhooks_internal.event v WHERE v.id = i.event_id)
FROM webhooks_internal.idempotency i WHERE i.account = $1 AND i.key = $2
