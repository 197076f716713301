DELETE FROM webhooks_internal.key
