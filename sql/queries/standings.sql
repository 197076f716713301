SELECT e.key, e.held OR (SELECT held OR is_copy FROM webhooks_internal.node_status), e.state <> 'active',
  webhooks_internal.stop_reason(e.state), e.epoch, e.max_concurrency, coalesce(1 / e.rate_limit, 0),
  (SELECT s.updated_at FROM webhooks_internal.secret s WHERE s.account = e.account AND s.owner = e.secret_owner)
FROM webhooks_internal.endpoint_status e
WHERE e.key = ANY ($1)
