SELECT ctid::text, tableoid, ctid FROM webhooks_internal.queue WHERE event_id = $1
