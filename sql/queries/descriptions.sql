SELECT e.key, hashtextextended(e.account, 0), e.held OR (SELECT held OR is_copy FROM webhooks_internal.node_status),
  e.state <> 'active', e.epoch, e.max_concurrency, coalesce(1 / e.rate_limit, 0),
  coalesce(r.batch_size, 1), coalesce(date_part('epoch', r.batch_wait), 0),
  greatest(s.last_success_at, s.last_error_at), s.last_success_at IS NOT NULL AND e.consecutive_failures = 0,
  webhooks_internal.stop_reason(e.state),
  (SELECT s.updated_at FROM webhooks_internal.secret s WHERE s.account = e.account AND s.owner = e.secret_owner)
FROM webhooks_internal.endpoint_status e
LEFT JOIN LATERAL (SELECT * FROM webhooks_internal.endpoint_state s WHERE s.endpoint = e.key LIMIT 1) s ON true
LEFT JOIN LATERAL (SELECT r.batch_size, r.batch_wait FROM webhooks_internal.revision r WHERE r.id = e.revision LIMIT 1) r ON true
WHERE e.key = ANY ($1)
