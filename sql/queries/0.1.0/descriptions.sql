SELECT e.key, hashtextextended(e.account, 0), e.held OR (SELECT held OR is_copy FROM webhooks_internal.node_status),
  e.state <> 'active', e.epoch, e.max_concurrency, coalesce(1 / e.rate_limit, 0), 1, 0::float8,
  greatest(s.last_success_at, s.last_error_at), s.last_success_at IS NOT NULL AND e.consecutive_failures = 0,
  webhooks_internal.stop_reason(e.state),
  (SELECT s.updated_at FROM webhooks_internal.secret s WHERE s.account = e.account AND s.owner = e.secret_owner)
FROM webhooks_internal.endpoint_status e
LEFT JOIN LATERAL (SELECT * FROM webhooks_internal.endpoint_state s WHERE s.endpoint = e.key LIMIT 1) s ON true
WHERE e.key = ANY ($1)
