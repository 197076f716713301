-- The final state stands. A row that is missing or locked is being erased, and its attempt goes with it.
WITH counted AS (
  UPDATE webhooks_internal.history h SET attempts = h.attempts + 1
  FROM (SELECT unnest($1), unnest($2), unnest($3), unnest($4), unnest($5), unnest($6), unnest($7), unnest($8))
    AS o (id, state, due_at, attempted_at, duration_ms, http_status, error, excerpt)
  WHERE h.id = o.id AND EXISTS (SELECT FROM webhooks_internal.history free WHERE free.id = o.id FOR UPDATE SKIP LOCKED)
  RETURNING o.attempted_at, o.duration_ms, o.http_status, h.attempts, h.id, o.error, o.excerpt
)
INSERT INTO webhooks_internal.attempt SELECT * FROM counted RETURNING delivery_id AS id
