SELECT sealed FROM webhooks_internal.sealed_value LIMIT 1
