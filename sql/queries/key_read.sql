SELECT encode(CASE WHEN salt IS NULL THEN key ELSE webhooks_internal.toggle_mask(key, salt) END, 'hex') FROM webhooks_internal.key
