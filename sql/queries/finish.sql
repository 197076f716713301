-- $1 is sorted, so width_bucket finds a row's position in the arrays. Another row may have taken its place.
DELETE FROM webhooks_internal.queue q
WHERE q.ctid = ANY ($1) AND q.endpoint = $2[width_bucket(q.ctid, $1)] AND q.created_at = $3[width_bucket(q.ctid, $1)]
RETURNING width_bucket(q.ctid, $1), now(), q.attempts, q.replay_of
