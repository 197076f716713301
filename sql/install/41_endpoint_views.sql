
CREATE VIEW webhooks.endpoints AS
SELECT e.id, e.account, r.url, e.state, e.held, e.profile, e.events, e.filter, r.header_names, cardinality(r.header_names) AS header_count,
  e.description, r.internal, e.max_concurrency, e.rate_limit, e.ordered, e.consecutive_failures, e.created_at, e.updated_at
FROM webhooks_internal.endpoint_status e
LEFT JOIN webhooks_internal.shown_revision r ON r.id = e.revision
WHERE e.deleted_at IS NULL;

CREATE VIEW webhooks.secrets AS
SELECT needed.account, needed.endpoint, CASE WHEN s.sealed IS NULL THEN 'missing' ELSE 'ready' END AS state, s.updated_at,
  CASE WHEN s.previous_until > clock_timestamp() THEN s.previous_until END AS overlap_until
FROM (
  SELECT account, secret_owner AS owner, CASE WHEN secret_owner <> 0 THEN id END AS endpoint FROM webhooks_internal.endpoint WHERE deleted_at IS NULL
  UNION
  SELECT account, 0, NULL FROM webhooks_internal.secret WHERE owner = 0
) needed
LEFT JOIN webhooks_internal.secret s USING (account, owner);
