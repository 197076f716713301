
CREATE TYPE webhooks_internal.check_result AS (name text, ok boolean, detail text, hint text);

-- The checks that stop all sending, tests included.
CREATE FUNCTION webhooks_internal.sending_checks() RETURNS SETOF webhooks_internal.check_result
LANGUAGE sql AS $$
  SELECT c.* FROM webhooks_internal.node_status n, LATERAL (VALUES
    ('enabled', current_setting('webhooks.enabled')::boolean, 'The setting "webhooks.enabled" is off.',
      'Run ALTER SYSTEM SET webhooks.enabled = on, then SELECT pg_reload_conf().'),
    ('held', NOT n.held, 'The database is held by webhooks.hold_all().', 'Run SELECT webhooks.release_all().'),
    ('copy', NOT n.is_copy, 'The database was restored or copied, so it is held.',
      'If it should send, run SELECT webhooks.release_all(backlog => ''send''), or ''cancel'' to drop what is pending.')
  ) c
$$;

CREATE FUNCTION webhooks_internal.server_checks() RETURNS SETOF webhooks_internal.check_result
LANGUAGE sql AS $$
  SELECT c.* FROM jsonb_to_record(webhooks_internal.server_status()) AS s (preloaded boolean, starved boolean, trouble text, ca_problem text), LATERAL (VALUES
    ('preloaded', s.preloaded, 'The extension is not preloaded, so no worker runs.',
      'Add shared_preload_libraries = ''webhooks'' to postgresql.conf and restart the server.'),
    ('worker_slot', NOT s.starved, 'No background worker slot is free.', 'Raise max_worker_processes and restart the server.'),
    ('worker', s.trouble IS NULL, format('The worker is failing: %s.', s.trouble), 'Fix the cause; the server log has more. The worker keeps trying.'),
    ('ca_file', s.ca_problem IS NULL, format('Nothing is sent: %s.', s.ca_problem),
      'Point "webhooks.ca_file" at a PEM file that the server''s user can read, then run SELECT pg_reload_conf().')
  ) c
$$;

CREATE FUNCTION webhooks_internal.key_checks() RETURNS SETOF webhooks_internal.check_result
LANGUAGE sql AS $$
  SELECT c.* FROM webhooks_internal.node_status n, webhooks_internal.key_problem() problem,
    (SELECT EXISTS (SELECT FROM webhooks_internal.key), btrim(current_setting('webhooks.key_file')) <> '',
      (SELECT min(name) FROM webhooks_internal.key_publication)) AS k (in_table, has_file, publication),
  LATERAL (VALUES
    ('key', problem IS NULL, format('Deliveries stay pending: %s.', problem ->> 'message'), problem ->> 'hint'),
    ('key_exported', n.key_exported OR k.has_file OR NOT k.in_table, 'The key has never been exported, and dumps leave it out.',
      'As a superuser, run SELECT webhooks.export_key() and keep the result safe.'),
    ('key_private', NOT k.in_table OR (NOT k.has_file AND k.publication IS NULL),
      CASE WHEN k.has_file THEN 'A key file is set, but the key table still holds a key.'
        ELSE format('Publication "%s" sends the key to its subscribers.', k.publication) END,
      'With "webhooks.key_file" set, pass the key to webhooks.import_key() as a superuser. That removes it from the table.')
  ) c
$$;

CREATE FUNCTION webhooks_internal.delivery_checks() RETURNS SETOF webhooks_internal.check_result
LANGUAGE sql AS $$
  SELECT 'secrets', count(*) = 0, format('Accounts with an endpoint that no secret signs for: %s, such as "%s".', count(DISTINCT e.account), min(e.account)),
    'Run webhooks.generate_secret() for the account, or webhooks.rotate_secret() for an endpoint with its own, then webhooks.recover().'
  FROM webhooks_internal.endpoint e
  WHERE e.active AND NOT EXISTS (SELECT FROM webhooks_internal.secret s WHERE s.account = e.account AND s.owner = e.secret_owner)
  UNION ALL
  SELECT 'backlog', count(*) = 0,
    format('Endpoints with a delivery that is over 5 minutes late: %s, such as "%s". The oldest was due at %s.', count(*), min(e.id), min(h.due_at)),
    'See waiting_on and last_error in webhooks.endpoint_stats.'
  FROM webhooks_internal.queue_head h JOIN webhooks_internal.endpoint e ON e.key = h.endpoint
  WHERE h.due_at < clock_timestamp() - interval '5 minutes'
  UNION ALL
  SELECT 'watches', count(*) = 0, format('Broken watches: %s. %s', count(*), min(format('On %s: %s', w.relation, w.problem))),
    'See webhooks.watches, and define the watch again for the table as it is now.'
  FROM webhooks.watches w WHERE NOT w.ok
$$;

CREATE FUNCTION webhooks_internal.health() RETURNS SETOF webhooks_internal.check_result
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
  SELECT name, ok, CASE WHEN NOT ok THEN detail END, CASE WHEN NOT ok THEN hint END FROM (
    SELECT * FROM webhooks_internal.server_checks()
    UNION ALL SELECT * FROM webhooks_internal.sending_checks()
    UNION ALL SELECT * FROM webhooks_internal.key_checks()
    UNION ALL SELECT * FROM webhooks_internal.delivery_checks()
  ) checks
$$;

CREATE VIEW webhooks.health AS SELECT * FROM webhooks_internal.health();

-- Why nothing at all is sent, in the words of endpoint_stats.waiting_on.
CREATE FUNCTION webhooks_internal.database_waits_on() RETURNS text
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
  SELECT CASE WHEN EXISTS (SELECT FROM webhooks_internal.sending_checks() WHERE NOT ok) THEN 'hold'
    WHEN webhooks_internal.key_problem() IS NOT NULL THEN 'key' END
$$;

-- A function for the sake of its settings: when one endpoint owns most of the queue, the planner
-- would scan all of it for each of the others. The delivery that is due first says what the rest wait on.
CREATE FUNCTION webhooks_internal.backlog(key integer, has_rate_limit boolean,
  OUT pending bigint, OUT oldest_pending_at timestamptz, OUT waiting_on text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $$
DECLARE
  first record;
  lane_starts timestamptz[];
BEGIN
  SELECT count(*), min(q.created_at) INTO pending, oldest_pending_at FROM webhooks_internal.queue q WHERE q.endpoint = key;
  IF pending = 0 THEN
    RETURN;
  END IF;
  SELECT q.created_at, q.lane, q.attempts > 0 AND q.due_at > statement_timestamp() AS awaits_retry INTO first
  FROM webhooks_internal.queue q WHERE q.endpoint = key ORDER BY q.due_at LIMIT 1;
  lane_starts := ARRAY(
    SELECT q.created_at FROM webhooks_internal.queue q WHERE q.endpoint = key AND q.lane = first.lane ORDER BY q.created_at LIMIT 2);
  waiting_on := CASE
    WHEN first.awaits_retry THEN 'retry'
    WHEN lane_starts[1] < first.created_at THEN 'order'
    WHEN has_rate_limit THEN 'rate limit'
    WHEN cardinality(lane_starts) > 1 THEN 'order'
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
FROM webhooks_internal.endpoint_status e
LEFT JOIN webhooks_internal.endpoint_state s ON s.endpoint = e.key
CROSS JOIN LATERAL webhooks_internal.backlog(e.key, e.rate_limit IS NOT NULL) q
CROSS JOIN LATERAL (
  SELECT webhooks_internal.carried(s.period_successes, s.period_start, statement_timestamp()),
    webhooks_internal.carried(s.period_failures, s.period_start, statement_timestamp()),
    webhooks_internal.carried(s.period_total_ms, s.period_start, statement_timestamp()),
    webhooks_internal.carried(s.period_max_ms, s.period_start, statement_timestamp())
) AS r (good, bad, total, most)
WHERE e.deleted_at IS NULL;
