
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
