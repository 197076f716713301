INSERT INTO webhooks_internal.subscriber_turn SELECT unnest($1), pg_current_xact_id()::xid RETURNING ctid::text
