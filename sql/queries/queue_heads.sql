-- Skips through the index from one endpoint to the next, so endpoints with no work cost nothing.
WITH RECURSIVE head AS (
  (SELECT endpoint, due_at FROM webhooks_internal.queue WHERE endpoint > $1 ORDER BY endpoint, due_at LIMIT 1)
  UNION ALL
  SELECT next.* FROM head, LATERAL (
    SELECT q.endpoint, q.due_at FROM webhooks_internal.queue q WHERE q.endpoint > head.endpoint ORDER BY q.endpoint, q.due_at LIMIT 1
  ) next
)
SELECT * FROM head LIMIT $2
