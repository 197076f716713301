
CREATE FUNCTION webhooks_internal.endpoint_waits_for(endpoint integer)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_endpoint_waits_for';

-- Why nothing at all is sent, in the words of endpoint_stats.waiting_on.
CREATE FUNCTION webhooks_internal.database_waits_on() RETURNS text
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
  SELECT CASE WHEN EXISTS (SELECT FROM webhooks_internal.sending_checks() WHERE NOT ok) THEN 'hold'
    WHEN webhooks_internal.key_problem() IS NOT NULL THEN 'key'
    WHEN webhooks_internal.server_status() ->> 'ca_problem' IS NOT NULL THEN 'network' END
$$;

-- A function for the sake of its planner settings: when one endpoint owns most of the queue, the planner
-- would scan all of it for each of the others. The delivery that is due first says what the rest wait on.
CREATE FUNCTION webhooks_internal.backlog(key integer, has_rate_limit boolean,
  OUT pending bigint, OUT oldest_pending_at timestamptz, OUT waiting_on text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  first record;
  lane_starts timestamptz[];
  reported text;
BEGIN
  IF webhooks_internal.token_account() IS NOT NULL AND NOT EXISTS (SELECT FROM webhooks_internal.visible_endpoint e WHERE e.key = backlog.key) THEN
    RETURN;
  END IF;
  SELECT count(*), min(q.created_at) INTO pending, oldest_pending_at FROM webhooks_internal.queue q WHERE q.endpoint = key;
  IF pending = 0 THEN
    RETURN;
  END IF;
  SELECT q.created_at, q.lane, q.attempts = 0 AND q.halved_to IS NULL AS is_new,
    q.attempts > 0 AND q.due_at > statement_timestamp() AS awaits_retry INTO first
  FROM webhooks_internal.queue q WHERE q.endpoint = key ORDER BY q.due_at LIMIT 1;
  lane_starts := ARRAY(
    SELECT q.created_at FROM webhooks_internal.queue q WHERE q.endpoint = key AND q.lane = first.lane ORDER BY q.created_at LIMIT 2);
  reported := webhooks_internal.endpoint_waits_for(key);
  waiting_on := CASE
    WHEN first.awaits_retry THEN 'retry'
    WHEN lane_starts[1] < first.created_at THEN 'order'
    ELSE coalesce(nullif(reported, 'receiver'),
      (SELECT 'batch' FROM webhooks_internal.endpoint e JOIN webhooks_internal.revision r ON r.id = e.revision
        WHERE e.key = backlog.key AND first.is_new AND pending < r.batch_size AND oldest_pending_at + r.batch_wait > clock_timestamp()),
      CASE WHEN has_rate_limit AND reported IS NULL THEN 'rate limit' WHEN cardinality(lane_starts) > 1 THEN 'order' END)
  END;
END $$;

-- Reads the queue and the worker's counts, and never the history.
CREATE VIEW webhooks.endpoint_stats AS
SELECT e.id AS endpoint, e.account, e.state, q.pending, q.oldest_pending_at,
  CASE WHEN q.pending > 0 THEN coalesce(
    CASE WHEN e.held THEN 'hold' END,
    (SELECT webhooks_internal.database_waits_on()),
    q.waiting_on)
  END AS waiting_on,
  s.last_error, s.last_error_at, s.last_success_at, e.consecutive_failures,
  r.good[1] + r.good[2] AS recent_successes,
  r.bad[1] + r.bad[2] AS recent_failures,
  round((r.total[1] + r.total[2])::numeric / nullif(r.good[1] + r.good[2] + r.bad[1] + r.bad[2], 0), 1) AS recent_avg_duration_ms,
  CASE WHEN r.good <> '{0,0}' OR r.bad <> '{0,0}' THEN greatest(r.most[1], r.most[2]) END AS recent_max_duration_ms,
  coalesce(s.successes, 0) AS total_successes,
  coalesce(s.failures, 0) AS total_failures
FROM webhooks_internal.visible_endpoint e
LEFT JOIN webhooks_internal.endpoint_state s ON s.endpoint = e.key
CROSS JOIN LATERAL webhooks_internal.backlog(e.key, e.rate_limit IS NOT NULL) q
CROSS JOIN LATERAL (
  SELECT webhooks_internal.carried(s.period_successes, s.period_start, statement_timestamp()),
    webhooks_internal.carried(s.period_failures, s.period_start, statement_timestamp()),
    webhooks_internal.carried(s.period_total_ms, s.period_start, statement_timestamp()),
    webhooks_internal.carried(s.period_max_ms, s.period_start, statement_timestamp())
) AS r (good, bad, total, most)
WHERE e.deleted_at IS NULL;

COMMENT ON VIEW webhooks.endpoint_stats IS 'Each endpoint''s backlog and recent results on this server.';
COMMENT ON COLUMN webhooks.endpoint_stats.endpoint IS 'The endpoint''s id.';
COMMENT ON COLUMN webhooks.endpoint_stats.account IS 'The account.';
COMMENT ON COLUMN webhooks.endpoint_stats.state IS 'active, inactive or paused.';
COMMENT ON COLUMN webhooks.endpoint_stats.pending IS 'The number of pending deliveries.';
COMMENT ON COLUMN webhooks.endpoint_stats.oldest_pending_at IS 'When the oldest of them was queued.';
COMMENT ON COLUMN webhooks.endpoint_stats.waiting_on IS 'hold, key, retry, order, worker, network, capacity, batch or rate limit; null if nothing holds them back.';
COMMENT ON COLUMN webhooks.endpoint_stats.last_error IS 'The most recent error.';
COMMENT ON COLUMN webhooks.endpoint_stats.last_error_at IS 'When it occurred.';
COMMENT ON COLUMN webhooks.endpoint_stats.last_success_at IS 'When an attempt last succeeded.';
COMMENT ON COLUMN webhooks.endpoint_stats.consecutive_failures IS 'Failed attempts since the last success.';
COMMENT ON COLUMN webhooks.endpoint_stats.recent_successes IS 'Successful attempts in the last 5 to 10 minutes.';
COMMENT ON COLUMN webhooks.endpoint_stats.recent_failures IS 'Failed attempts in that time.';
COMMENT ON COLUMN webhooks.endpoint_stats.recent_avg_duration_ms IS 'Their mean duration.';
COMMENT ON COLUMN webhooks.endpoint_stats.recent_max_duration_ms IS 'Their longest duration.';
COMMENT ON COLUMN webhooks.endpoint_stats.total_successes IS 'All successful attempts.';
COMMENT ON COLUMN webhooks.endpoint_stats.total_failures IS 'All failed attempts.';
