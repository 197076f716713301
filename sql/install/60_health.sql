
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
