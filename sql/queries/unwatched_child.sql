SELECT i.inhrelid::regclass::text FROM pg_inherits i
WHERE i.inhparent = $1 AND NOT EXISTS (SELECT FROM webhooks_internal.watch_trigger t WHERE t.relation = i.inhrelid)
ORDER BY i.inhrelid DESC LIMIT 1
