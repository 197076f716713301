-- A month of counts for the busy endpoints and for the sums, and $others endpoints that are copies of the first.
INSERT INTO webhooks_internal.activity
SELECT start, 100, 1, 500, 20, key, is_hour FROM (SELECT 0 UNION ALL SELECT key FROM webhooks_internal.endpoint) AS e (key), (
  SELECT date_trunc('hour', now()) - n * interval '1 hour', true FROM generate_series(3, 720) n
  UNION ALL SELECT date_trunc('minute', now()) - n * interval '1 minute', false FROM generate_series(0, 120) n
) AS b (start, is_hour);
SELECT webhooks.define_event_type('order.step' || n, 'A step of an order.', example => '{"order": 42}') FROM generate_series(1, 50) n;

SET session_replication_role = replica;
INSERT INTO webhooks_internal.revision SELECT copy.*
FROM webhooks_internal.revision r, generate_series(1000, 999 + $others) n,
  json_populate_record(r, json_build_object('id', n, 'endpoint', n, 'internal', false)) copy
WHERE r.endpoint = 1;
INSERT INTO webhooks_internal.endpoint SELECT copy.*
FROM webhooks_internal.endpoint e, generate_series(1000, 999 + $others) n,
  json_populate_record(e, json_build_object('key', n, 'revision', n, 'id', n, 'account', 'account' || n / 10)) copy
WHERE e.key = 1;
INSERT INTO webhooks_internal.secret SELECT copy.*
FROM webhooks_internal.secret s, generate_series(100, 99 + $others / 10) n, json_populate_record(s, json_build_object('account', 'account' || n)) copy;
INSERT INTO webhooks_internal.endpoint_state (endpoint, resumes, consecutive_failures)
SELECT key, resumes, (key % 100 = 0)::integer FROM webhooks_internal.endpoint;
INSERT INTO webhooks_internal.notification (created_at, endpoint, kind, message)
SELECT now(), key, 'delivery_dead', 'A delivery failed on every attempt.' FROM webhooks_internal.endpoint WHERE key % 10 = 0;
RESET session_replication_role;
SELECT count(webhooks.create_token('account' || n, expires_in => '1 hour')) FROM generate_series(100, 99 + $others / 10) n;
