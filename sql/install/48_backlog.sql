
-- Both parts read the queue's primary key, where ids are in the order of their making.
CREATE VIEW webhooks.backlog AS
SELECT (SELECT count(*) FROM (SELECT FROM webhooks_internal.queue ORDER BY id LIMIT 100000) q) AS pending,
  (SELECT created_at FROM webhooks_internal.queue ORDER BY id LIMIT 1) AS oldest_pending_at
WHERE (SELECT webhooks_internal.token_account()) IS NULL;

COMMENT ON VIEW webhooks.backlog IS 'One row about the pending deliveries of all accounts.';
COMMENT ON COLUMN webhooks.backlog.pending IS 'Their number, counted up to 100,000.';
COMMENT ON COLUMN webhooks.backlog.oldest_pending_at IS 'When the oldest of them was queued.';
