SELECT encode(key, 'hex') FROM webhooks_internal.key
