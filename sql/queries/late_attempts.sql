-- A success replaces the state that someone else gave the delivery, and a failure only adds an attempt.
-- A row that is missing or locked is being erased, and its attempt goes with it.
WITH late AS MATERIALIZED (
  SELECT o.*, o.state IS NOT DISTINCT FROM 'success' AND h.attempted_at IS NULL AS decides
  FROM (SELECT unnest($1), unnest($2), unnest($3), unnest($4), unnest($5), unnest($6), unnest($7), unnest($8))
    AS o (id, state, due_at, attempted_at, duration_ms, http_status, error, excerpt),
    LATERAL (SELECT h.attempted_at FROM webhooks_internal.history h WHERE h.id = o.id FOR UPDATE SKIP LOCKED) h
), succeeded AS (
  UPDATE webhooks_internal.history h SET attempts = h.attempts + 1, state = 'success', finished_at = now(),
    attempted_at = o.attempted_at, duration_ms = o.duration_ms, http_status = o.http_status, error = NULL, excerpt = o.excerpt
  FROM late o WHERE h.id = o.id AND o.decides
), counted AS (
  UPDATE webhooks_internal.history h SET attempts = h.attempts + 1
  FROM late o WHERE h.id = o.id AND NOT o.decides
  RETURNING o.attempted_at, o.duration_ms, o.http_status, h.attempts, h.id, o.error, o.excerpt
)
INSERT INTO webhooks_internal.attempt SELECT * FROM counted RETURNING delivery_id
