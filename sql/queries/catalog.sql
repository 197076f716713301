SELECT name, available, labels::text FROM webhooks_internal.event_type
