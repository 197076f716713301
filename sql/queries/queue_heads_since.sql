-- Goes by the endpoints, since skipping through the queue's index would cross the dead rows at the head of each.
SELECT e.key, (SELECT q.due_at FROM webhooks_internal.queue q WHERE q.endpoint = e.key AND q.due_at >= $3 ORDER BY q.due_at LIMIT 1)
FROM webhooks_internal.endpoint e WHERE e.key > $1 ORDER BY e.key LIMIT $2
