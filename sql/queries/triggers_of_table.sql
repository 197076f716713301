SELECT relation, name, is_subscriber, coalesce(definition, '') FROM webhooks_internal.watch_trigger WHERE relation = $1 AND parent = 0
