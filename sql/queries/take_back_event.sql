-- By place and not by index, whose predicate lock would cover the newest events of other transactions.
WITH deliveries AS (DELETE FROM webhooks_internal.queue WHERE ctid = ANY ($3::tid[]) AND event_id || '' = $1)
DELETE FROM webhooks_internal.event WHERE ctid = ANY ($2::tid[]) AND id || '' = $1
RETURNING account, type, subject, labels, data
