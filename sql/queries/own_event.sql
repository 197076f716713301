SELECT ctid::text, tableoid, ctid FROM webhooks_internal.event WHERE id = $1
