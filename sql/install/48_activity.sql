
-- The sums for all endpoints are kept under the key 0, which no endpoint has.
CREATE FUNCTION webhooks_internal.add_activity(counts webhooks_internal.new_counts[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO webhooks_internal.activity AS a
  SELECT date_bin('1 minute', now(), 'epoch'), t.successes, t.failures, t.total_ms, t.max_ms, t.endpoint, false
  FROM (
    SELECT endpoint, successes, failures, total_ms, max_ms FROM unnest(counts)
    UNION ALL SELECT 0, sum(successes), sum(failures), sum(total_ms), max(max_ms) FROM unnest(counts)
  ) t WHERE t.successes + t.failures > 0
  ON CONFLICT ON CONSTRAINT activity_pkey DO UPDATE SET successes = a.successes + excluded.successes, failures = a.failures + excluded.failures,
    total_ms = a.total_ms + excluded.total_ms, max_ms = greatest(a.max_ms, excluded.max_ms);
END $$;

-- Merges the minutes of each hour that ended two hours ago, and removes the hours of more than 30 days ago.
CREATE FUNCTION webhooks_internal.expire_activity(from_endpoint integer, until_endpoint integer) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  this_hour timestamptz := date_bin('1 hour', now(), 'epoch');
  expired tid[] := ARRAY(
    SELECT a.ctid FROM (SELECT 0 AS key UNION ALL SELECT key FROM webhooks_internal.endpoint) e,
      (VALUES (false, 2), (true, 720)) AS kept (is_hour, hours), LATERAL (
      SELECT a.ctid FROM webhooks_internal.activity a
      WHERE a.endpoint = e.key AND a.is_hour = kept.is_hour AND a.start < this_hour - kept.hours * interval '1 hour' FOR UPDATE SKIP LOCKED
    ) a
    WHERE e.key >= from_endpoint AND e.key < until_endpoint);
BEGIN
  IF expired <> '{}' THEN
    WITH gone AS (DELETE FROM webhooks_internal.activity a WHERE a.ctid = ANY (expired) RETURNING a.*)
    INSERT INTO webhooks_internal.activity AS a
    SELECT date_bin('1 hour', g.start, 'epoch'), sum(g.successes), sum(g.failures), sum(g.total_ms), max(g.max_ms), g.endpoint, true
    FROM gone g WHERE g.start >= this_hour - interval '720 hours' GROUP BY 1, g.endpoint
    ON CONFLICT ON CONSTRAINT activity_pkey DO UPDATE SET successes = a.successes + excluded.successes, failures = a.failures + excluded.failures,
      total_ms = a.total_ms + excluded.total_ms, max_ms = greatest(a.max_ms, excluded.max_ms);
  END IF;
END $$;

COMMENT ON TYPE webhooks.activity_bucket IS 'What activity returns.';
COMMENT ON COLUMN webhooks.activity_bucket.start IS 'When the bucket starts.';
COMMENT ON COLUMN webhooks.activity_bucket.successes IS 'Successful attempts.';
COMMENT ON COLUMN webhooks.activity_bucket.failures IS 'Failed attempts.';
COMMENT ON COLUMN webhooks.activity_bucket.avg_duration_ms IS 'Their mean duration.';
COMMENT ON COLUMN webhooks.activity_bucket.max_duration_ms IS 'Their longest duration.';

CREATE FUNCTION webhooks.activity(account text DEFAULT 'default', endpoint text DEFAULT NULL, since timestamptz DEFAULT NULL,
  bucket interval DEFAULT NULL, all_accounts boolean DEFAULT false)
RETURNS SETOF webhooks.activity_bucket LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
  keys integer[];
  seconds numeric;
  has_hours boolean;
BEGIN
  IF all_accounts THEN
    PERFORM webhooks_internal.check_account(account), webhooks_internal.check_rule('endpoint', endpoint IS NULL, 'It cannot be given with all_accounts.');
    account := webhooks_internal.token_account();
  END IF;
  keys := CASE WHEN all_accounts AND account IS NULL THEN '{0}' ELSE webhooks_internal.find_endpoints(account, endpoint) END;
  bucket := coalesce(bucket, CASE WHEN since >= now() - interval '121 minutes' THEN interval '1 minute' ELSE '1 hour' END);
  seconds := extract(epoch FROM bucket);
  has_hours := seconds >= 3600;
  PERFORM webhooks_internal.check_rule('bucket', seconds BETWEEN 60 AND 2592000 AND seconds % CASE WHEN has_hours THEN 3600 ELSE 60 END = 0,
    'It must be whole minutes up to an hour, or whole hours up to 30 days.');
  bucket := make_interval(secs => seconds);
  since := coalesce(since, now() - CASE WHEN has_hours THEN interval '24 hours' ELSE '1 hour' END);
  since := date_bin(bucket, least(greatest(since, now() - CASE WHEN has_hours THEN interval '720 hours' ELSE '2 hours' END), now() + bucket), 'epoch');
  RETURN QUERY
    SELECT date_bin(bucket, a.start, 'epoch'), sum(a.successes)::bigint, sum(a.failures)::bigint,
      round(sum(a.total_ms) / sum(a.successes + a.failures), 1), max(a.max_ms)
    FROM (VALUES (false), (true)) AS kind (is_hour), LATERAL (
      SELECT * FROM webhooks_internal.activity a WHERE a.endpoint = ANY (keys) AND a.is_hour = kind.is_hour AND a.start >= since OFFSET 0
    ) a
    WHERE has_hours OR NOT kind.is_hour GROUP BY 1 ORDER BY 1;
END $$;
COMMENT ON FUNCTION webhooks.activity IS 'An account''s or an endpoint''s attempts over time.';
