SELECT send_at, emitted_at, event_id FROM webhooks_internal.scheduled WHERE (send_at, emitted_at) >= ($1, $2) ORDER BY send_at, emitted_at LIMIT $3
