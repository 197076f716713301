
CREATE VIEW webhooks.endpoints AS
SELECT e.id, e.account, r.url, e.state, e.held, e.profile, e.events, e.filter, r.header_names, cardinality(r.header_names) AS header_count,
  e.description, r.internal, e.max_concurrency, e.rate_limit, e.ordered, e.consecutive_failures, e.created_at, e.updated_at,
  array_remove(ARRAY[CASE WHEN c.oauth2 IS NOT NULL THEN 'oauth2' END, CASE WHEN c.client_identity IS NOT NULL THEN 'client_certificate' END,
    CASE WHEN c.ca_certificate IS NOT NULL THEN 'ca_certificate' END], NULL) AS credentials,
  c.client_certificate_expires_at, CASE WHEN (SELECT is_admin FROM webhooks_internal.reader) THEN c.template END AS template,
  c.batch_size, c.batch_wait
FROM webhooks_internal.visible_endpoint e
LEFT JOIN webhooks_internal.shown_revision r ON r.id = e.revision
LEFT JOIN webhooks_internal.revision c ON c.id = e.revision
WHERE e.deleted_at IS NULL;

CREATE VIEW webhooks.secrets AS
SELECT needed.account, needed.endpoint, CASE WHEN s.sealed IS NULL THEN 'missing' ELSE 'ready' END AS state, s.updated_at,
  CASE WHEN s.previous_until > clock_timestamp() THEN s.previous_until END AS overlap_until, s.public_key
FROM (
  SELECT account, secret_owner AS owner, CASE WHEN secret_owner <> 0 THEN id END AS endpoint FROM webhooks_internal.visible_endpoint WHERE deleted_at IS NULL
  UNION
  SELECT account, 0, NULL FROM webhooks_internal.secret WHERE owner = 0
  UNION
  SELECT account, 0, NULL FROM webhooks_internal.token WHERE account IS NOT NULL
) needed
LEFT JOIN webhooks_internal.secret s USING (account, owner)
WHERE (needed.account = (SELECT webhooks_internal.token_account())) IS NOT FALSE;
