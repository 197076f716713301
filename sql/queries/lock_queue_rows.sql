-- Locks the rows that are free, and returns the others.
SELECT id FROM webhooks_internal.queue WHERE id = ANY ($1)
EXCEPT
SELECT id FROM (SELECT id FROM webhooks_internal.queue WHERE id = ANY ($1) FOR UPDATE SKIP LOCKED) free
