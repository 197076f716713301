SELECT d.id FROM webhooks_internal.delivery d WHERE d.event_id = ANY ($1) AND (d.endpoint = $2) IS NOT FALSE
