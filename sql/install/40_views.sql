
-- Payloads, excerpts, emails and all of a URL but its origin are for admins and tokens. A path can be a token, as Slack's are.
CREATE VIEW webhooks_internal.reader AS SELECT pg_has_role('webhooks_admin', 'USAGE') OR webhooks_internal.token_id() IS NOT NULL AS is_admin;

CREATE VIEW webhooks_internal.shown_revision AS
SELECT id, internal, header_names,
  CASE WHEN (SELECT is_admin FROM webhooks_internal.reader) THEN url ELSE substring(url FROM '^[^/]*//[^/?]*') END AS url
FROM webhooks_internal.revision;

-- The planner passes conditions and joins down to the tables of a union only if each half is a bare table,
-- and both spell out the same types.
CREATE VIEW webhooks_internal.delivery AS
SELECT id, event_id, endpoint, revision, envelope, replay_of, attempts, created_at, 'pending'::text COLLATE "C" AS state, true AS livemode, due_at,
  NULL::timestamptz AS finished_at, NULL::timestamptz AS attempted_at, NULL::integer AS duration_ms, NULL::smallint AS http_status,
  NULL::text AS error, NULL::text AS excerpt, NULL::boolean AS superseded
FROM webhooks_internal.queue
UNION ALL
SELECT id, event_id, endpoint, revision, envelope, replay_of, attempts, created_at, state, livemode, NULL::timestamptz,
  finished_at, attempted_at, duration_ms, http_status, error, excerpt, superseded
FROM webhooks_internal.history;

-- A view of one plain table would be writable, so this one reads from a subquery.
CREATE VIEW webhooks.events AS
SELECT id, account, type, subject, labels, created_at,
  CASE WHEN (SELECT is_admin FROM webhooks_internal.reader)
    THEN webhooks_internal.payload(id, type, schema_version, created_at, state_version, data)
  END AS payload,
  schema_version, state_version, retracted_at
FROM (TABLE webhooks_internal.event) event;

-- The joins are outer ones, so that the planner drops those that a query does not use. The revision is no join,
-- because the planner orders only 8 tables freely, and this view with attempts would make 9.
CREATE VIEW webhooks.deliveries AS
SELECT d.id, d.event_id, v.type AS event_type, e.account, e.id AS endpoint,
  (SELECT r.url FROM webhooks_internal.shown_revision r WHERE r.id = d.revision) AS url, d.livemode, d.state, d.attempts::integer,
  coalesce(d.http_status, a.http_status)::integer AS http_status,
  coalesce(d.duration_ms, a.duration_ms) AS duration_ms,
  CASE WHEN d.attempts > 0 THEN d.due_at END AS next_retry_at,
  coalesce(d.error, a.error) AS error,
  CASE WHEN (SELECT is_admin FROM webhooks_internal.reader) THEN coalesce(d.excerpt, a.excerpt) END AS response_excerpt,
  (SELECT jsonb_object(r.header_names, array_fill('********'::text, ARRAY[cardinality(r.header_names)]))
    FROM webhooks_internal.revision r WHERE r.id = d.revision) AS request_headers,
  CASE WHEN (SELECT is_admin FROM webhooks_internal.reader) THEN webhooks_internal.subscriber_email(v.data) END AS subscriber_email,
  d.replay_of,
  d.livemode AND d.state <> 'pending' AND e.state = 'active' AND v.retracted_at IS NULL
    AND (SELECT q.id FROM webhooks_internal.queue q WHERE q.replay_of = d.id) IS NULL AS replayable,
  d.created_at, d.finished_at, v.subject,
  (SELECT r.batch_size IS NOT NULL FROM webhooks_internal.revision r WHERE r.id = d.revision) AS batched
FROM webhooks_internal.delivery d
LEFT JOIN webhooks_internal.endpoint_status e ON e.key = d.endpoint
LEFT JOIN webhooks_internal.event v ON v.id = d.event_id
LEFT JOIN webhooks_internal.attempt a ON a.delivery_id = d.id AND a.number = d.attempts;

CREATE VIEW webhooks.attempts AS
SELECT d.id AS delivery_id, d.event_id, e.account, e.id AS endpoint, a.number::integer AS attempt, a.attempted_at, a.error IS NULL AS success,
  a.http_status::integer, a.duration_ms, a.error,
  CASE WHEN (SELECT is_admin FROM webhooks_internal.reader) THEN a.excerpt END AS response_excerpt
FROM webhooks_internal.delivery d
CROSS JOIN LATERAL (
  SELECT a.number, a.attempted_at, a.http_status, a.duration_ms, a.error, a.excerpt FROM webhooks_internal.attempt a WHERE a.delivery_id = d.id
  UNION ALL
  SELECT d.attempts, d.attempted_at, d.http_status, d.duration_ms, d.error, d.excerpt WHERE d.attempted_at IS NOT NULL
) a
LEFT JOIN webhooks_internal.endpoint e ON e.key = d.endpoint;

CREATE VIEW webhooks.notifications AS
SELECT n.created_at, e.account, e.id AS endpoint, n.kind, n.message, n.id
FROM webhooks_internal.notification n JOIN webhooks_internal.visible_endpoint e ON e.key = n.endpoint;

CREATE VIEW webhooks.profiles AS
SELECT * FROM webhooks_internal.profile p
WHERE (SELECT webhooks_internal.token_account()) IS NULL OR p.builtin OR p.name IN (SELECT unnest(t.profiles) FROM webhooks.current_token t) OR (
  SELECT true FROM webhooks_internal.visible_endpoint e
  WHERE e.account = (SELECT webhooks_internal.token_account()) AND e.deleted_at IS NULL AND e.profile = p.name LIMIT 1);
