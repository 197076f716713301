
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
$$;

CREATE FUNCTION webhooks_internal.health() RETURNS SETOF webhooks_internal.check_result
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
  SELECT name, ok, CASE WHEN NOT ok THEN detail END, CASE WHEN NOT ok THEN hint END FROM (
    SELECT * FROM webhooks_internal.server_checks()
    UNION ALL SELECT * FROM webhooks_internal.sending_checks()
    UNION ALL SELECT * FROM webhooks_internal.key_checks()
    UNION ALL SELECT * FROM webhooks_internal.delivery_checks()
    UNION ALL SELECT * FROM webhooks_internal.watch_checks()
    UNION ALL SELECT * FROM webhooks_internal.storage_checks()
    UNION ALL SELECT * FROM webhooks_internal.source_checks()
    UNION ALL SELECT * FROM webhooks_internal.replication_checks()
  ) checks
$$;

CREATE VIEW webhooks.health AS SELECT * FROM webhooks_internal.health();
