
-- Reading and ending an endpoint's pending deliveries.

CREATE FUNCTION webhooks_internal.stop_reason(state text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN 'stopped: The endpoint was ' || CASE WHEN state IN ('paused', 'deleted') THEN state ELSE 'disabled' END || '.';

-- Ends an endpoint's pending deliveries, or only the listed ones, as failed.
CREATE FUNCTION webhooks_internal.end_pending(endpoint integer, reason text, ids text[] DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
  ended_count bigint;
BEGIN
  WITH ended AS (
    DELETE FROM webhooks_internal.queue q
    WHERE CASE WHEN ids IS NULL THEN q.endpoint = end_pending.endpoint ELSE q.id = ANY (ids) END
    RETURNING q.*
  )
  INSERT INTO webhooks_internal.history
    (created_at, finished_at, endpoint, revision, state, attempts, livemode, envelope, id, event_id, replay_of, error)
  SELECT q.created_at, clock_timestamp(), q.endpoint, q.revision, 'failed', q.attempts, true, q.envelope, q.id, q.event_id, q.replay_of, reason
  FROM ended q;
  GET DIAGNOSTICS ended_count = ROW_COUNT;
  PERFORM webhooks_internal.endpoint_changed(endpoint);
  RETURN ended_count;
END $$;

-- The first due time of each endpoint that has pending deliveries, by skipping through the index.
CREATE VIEW webhooks_internal.queue_head AS
WITH RECURSIVE head AS (
  (SELECT endpoint, due_at FROM webhooks_internal.queue ORDER BY endpoint, due_at LIMIT 1)
  UNION ALL
  SELECT next.* FROM head, LATERAL (
    SELECT q.endpoint, q.due_at FROM webhooks_internal.queue q WHERE q.endpoint > head.endpoint ORDER BY q.endpoint, q.due_at LIMIT 1
  ) next
)
SELECT * FROM head;
