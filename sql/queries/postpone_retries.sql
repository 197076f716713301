-- The clock has jumped $1 microseconds ahead, to $2. Rows that are due in the moments before that were made so
-- by retry_now after the jump.
UPDATE webhooks_internal.queue SET due_at = due_at + $1 * interval '1 microsecond'
WHERE id = ANY (ARRAY(
  SELECT id FROM webhooks_internal.queue WHERE attempts > 0 AND due_at NOT BETWEEN $2 - interval '1 second' AND $2
  FOR UPDATE SKIP LOCKED))
