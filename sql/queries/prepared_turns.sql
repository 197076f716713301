SELECT p.gid FROM webhooks_internal.subscriber_turn t JOIN pg_prepared_xact() p ON p.transaction = t.holder
WHERE t.digest = ANY ($1) LIMIT 1
