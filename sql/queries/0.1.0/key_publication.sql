SELECT name FROM webhooks_internal.key_publication LIMIT 1
