
-- The views that functions take their types from. From here on, an update runs every file again.

CREATE VIEW webhooks_internal.profile AS
SELECT name, scheme, header_prefix, user_agent, secret_scope, timeout, retry_delays, jitter, retry_statuses, honor_retry_after,
  max_redirects, pause_after, pause_on_gone, envelope, test_message, keep_success, keep_failed, keep_test, builtin,
  pause_after_failing_for, coalesce(retry_after_shortens, scheme = 'combined') AS retry_after_shortens
FROM (SELECT *, true AS builtin FROM webhooks_internal.builtin_profile UNION ALL SELECT *, false FROM webhooks_internal.custom_profile) p;

-- The ranges of history_by_endpoint that an endpoint can have.
CREATE VIEW webhooks_internal.history_class (rank, state, livemode) AS
VALUES (1, 'success', true), (2, 'failed', true), (3, 'dead', true), (4, 'success', false), (5, 'failed', false);

CREATE VIEW webhooks_internal.node_status AS
SELECT n.held, n.key_exported,
  -- A database with no endpoint has nothing that a copy could send. But a parallel restore may
  -- load the events first, and retention must not take them before their deliveries arrive.
  CASE WHEN n.database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND ARRAY[n.token] = ARRAY(SELECT token FROM webhooks_internal.marker)
      AND (webhooks_internal.backup_start() IS NULL OR webhooks_internal.backup_start() = n.backup_start)
    THEN false ELSE EXISTS (SELECT FROM webhooks_internal.endpoint)
      OR coalesce((SELECT created_at FROM webhooks_internal.event ORDER BY id LIMIT 1) < n.installed_at, false)
      OR coalesce((SELECT emitted_at FROM webhooks_internal.scheduled ORDER BY bucket, send_at, emitted_at LIMIT 1) < n.installed_at, false)
  END AS is_copy
FROM webhooks_internal.node n;

CREATE VIEW webhooks_internal.endpoint_status AS
SELECT e.*,
  CASE WHEN e.deleted_at IS NOT NULL THEN 'deleted' WHEN NOT e.active THEN 'inactive' WHEN s.paused THEN 'paused' ELSE 'active' END AS state,
  coalesce(s.consecutive_failures, 0) AS consecutive_failures
FROM webhooks_internal.endpoint e
LEFT JOIN webhooks_internal.endpoint_state s ON s.endpoint = e.key AND s.resumes = e.resumes;
