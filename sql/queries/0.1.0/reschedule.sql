WITH retried AS (
  UPDATE webhooks_internal.queue q SET due_at = o.due_at, attempts = q.attempts + 1
  FROM (SELECT unnest($1), unnest($2), unnest($3), unnest($4), unnest($5), unnest($6), unnest($7), unnest($8))
    AS o (id, state, due_at, attempted_at, duration_ms, http_status, error, excerpt)
  WHERE q.id = o.id
  RETURNING o.attempted_at, o.duration_ms, o.http_status, q.attempts, q.id, o.error, o.excerpt
)
INSERT INTO webhooks_internal.attempt SELECT * FROM retried RETURNING delivery_id
