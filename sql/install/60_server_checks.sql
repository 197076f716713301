
CREATE FUNCTION webhooks_internal.server_checks() RETURNS SETOF webhooks_internal.check_result
LANGUAGE sql AS $$
  SELECT c.* FROM jsonb_to_record(webhooks_internal.server_status()) AS s (preloaded boolean, starved boolean, awaits_worker boolean,
    trouble text, fault text, waiting_endpoints integer, lacks_descriptors boolean, ca_problem text), LATERAL (VALUES
    ('preloaded', s.preloaded, 'The extension is not preloaded, so no worker runs.',
      'Add shared_preload_libraries = ''webhooks'' to postgresql.conf and restart the server.'),
    ('worker_slot', NOT (s.starved OR s.awaits_worker),
      CASE WHEN s.starved THEN 'No background worker slot is free.' ELSE 'The database has waited seconds for a worker, because other databases have them all.' END,
      CASE WHEN s.starved THEN 'Raise max_worker_processes and restart the server.'
        ELSE 'Raise "webhooks.max_workers", or raise max_worker_processes and restart the server.' END),
    ('worker', s.trouble IS NULL, format('The worker is failing: %s.', s.trouble), 'Fix the cause; the server log has more. The worker keeps trying.'),
    ('capacity', s.waiting_endpoints = 0, format('Endpoints that have waited seconds for a turn to send: %s.', s.waiting_endpoints),
      CASE WHEN s.lacks_descriptors THEN 'The limit on open files allows fewer requests than "webhooks.max_concurrency". Raise it, and restart the server.'
        ELSE 'Disable the endpoints that time out, or raise "webhooks.max_concurrency". See waiting_on in webhooks.endpoint_stats.' END),
    ('network', s.fault IS NULL, format('Deliveries wait, and use no attempt: %s.', s.fault),
      'Fix the cause on this server or its proxy. The worker keeps trying.'),
    ('ca_file', s.ca_problem IS NULL, format('Nothing is sent: %s.', s.ca_problem),
      'Point "webhooks.ca_file" at a PEM file that the server''s user can read, then run SELECT pg_reload_conf().')
  ) c
$$;
