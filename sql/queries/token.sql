SELECT id, account, access, coalesce(expires_at <= clock_timestamp(), false) FROM webhooks_internal.token WHERE digest = $1
