
-- Start from nothing, whatever default privileges the installing role has, or grants an existing schema had.
DO $$
DECLARE
  grantee text;
BEGIN
  FOR grantee IN
    SELECT 'PUBLIC' UNION
    SELECT a.grantee::regrole::text FROM pg_default_acl d, aclexplode(d.defaclacl) a WHERE a.grantee NOT IN (0, d.defaclrole) UNION
    SELECT a.grantee::regrole::text FROM pg_namespace n, aclexplode(n.nspacl) a WHERE n.nspname = 'webhooks' AND a.grantee NOT IN (0, n.nspowner)
  LOOP
    EXECUTE format('REVOKE ALL ON SCHEMA webhooks, webhooks_internal FROM %1$s CASCADE;'
      'REVOKE ALL ON ALL TABLES IN SCHEMA webhooks, webhooks_internal FROM %1$s;'
      'REVOKE ALL ON ALL SEQUENCES IN SCHEMA webhooks, webhooks_internal FROM %1$s;'
      'REVOKE ALL ON ALL ROUTINES IN SCHEMA webhooks, webhooks_internal FROM %1$s', grantee);
  END LOOP;
END $$;

GRANT USAGE ON SCHEMA webhooks TO webhooks_emitter, webhooks_monitor;

-- Creating a trigger, or a partition that inherits one, takes the right to its function.
GRANT USAGE ON SCHEMA webhooks_internal TO webhooks_emitter;
GRANT EXECUTE ON ROUTINE
  webhooks.emit(text, text, text, text, jsonb, text, text, timestamptz),
  webhooks.emit(text, json, text, text, jsonb, text, text, timestamptz),
  webhooks.emit(text, jsonb, text, text, jsonb, text, text, timestamptz),
  webhooks.watch, webhooks.watch_subscribers, webhooks.unwatch, webhooks.mute, webhooks.unmute, webhooks.annotate, webhooks.flush_watches,
  webhooks.backfill, webhooks_internal.backfill_step,
  webhooks_internal.capture_row, webhooks_internal.capture_subscriber
TO webhooks_emitter;

-- A view's functions run with the rights of whoever reads it.
GRANT SELECT ON
  webhooks.endpoints, webhooks.secrets, webhooks.events, webhooks.deliveries, webhooks.attempts, webhooks.endpoint_stats,
  webhooks.notifications, webhooks.health, webhooks.event_types, webhooks.profiles, webhooks.watches
TO webhooks_monitor;
GRANT EXECUTE ON FUNCTION
  webhooks_internal.payload, webhooks_internal.subscriber_email, webhooks_internal.carried, webhooks_internal.health,
  webhooks_internal.backlog, webhooks_internal.database_waits_on, webhooks_internal.watch_problem, webhooks_internal.describe_watch
TO webhooks_monitor;

GRANT EXECUTE ON FUNCTION
  webhooks.define_event_type, webhooks.define_profile, webhooks.generate_secret, webhooks.rotate_secret,
  webhooks.create_endpoint, webhooks.update_endpoint, webhooks.enable_endpoint, webhooks.disable_endpoint,
  webhooks.delete_endpoint, webhooks.test_endpoint, webhooks.history, webhooks.replay, webhooks.retry_now, webhooks.cancel,
  webhooks.recover, webhooks.hold, webhooks.release, webhooks.hold_all, webhooks.release_all, webhooks.erase, webhooks.purge,
  webhooks.retract, webhooks.delete_account
TO webhooks_admin;

-- The database's owner could dump it before we were installed, and still can. The key is not among the dumped tables.
GRANT USAGE ON SCHEMA webhooks_internal TO pg_database_owner;
DO $$
BEGIN
  EXECUTE format('GRANT SELECT ON %s TO pg_database_owner',
    (SELECT array_to_string(extconfig::regclass[], ', ') FROM pg_extension WHERE extname = 'webhooks'));
END $$;

SELECT webhooks_internal.warn_unless_preloaded();
