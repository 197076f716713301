
-- The checks that stop all sending, tests included.
CREATE FUNCTION webhooks_internal.sending_checks() RETURNS SETOF webhooks_internal.check_result
LANGUAGE sql AS $$
  SELECT c.* FROM webhooks_internal.node_status n, LATERAL (VALUES
    ('enabled', current_setting('webhooks.enabled')::boolean, 'The setting "webhooks.enabled" is off.',
      'Run ALTER SYSTEM SET webhooks.enabled = on, then SELECT pg_reload_conf().'),
    ('held', NOT n.held, 'The database is held by webhooks.hold_all().', 'Run SELECT webhooks.release_all().'),
    ('copy', NOT n.is_copy, 'The database was restored or copied, so it is held.',
      'If it should send, run SELECT webhooks.release_all(backlog => ''send''), or ''cancel'' to drop what is pending.'),
    ('standby', NOT webhooks_internal.standby_is_behind(),
      'No synchronous standby has confirmed the commits whose wait for it was cut short, so a failover could undo their events.',
      'Bring the standby back, or clear synchronous_standby_names and run SELECT pg_reload_conf().')
  ) c
$$;
