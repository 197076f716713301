
-- Declares this database the original. See the marker table.
CREATE FUNCTION webhooks_internal.claim_database() RETURNS void
LANGUAGE sql AS $$
  UPDATE webhooks_internal.node SET token = gen_random_uuid(), backup_start = webhooks_internal.backup_start(),
    database = (SELECT oid FROM pg_database WHERE datname = current_database());
  DELETE FROM webhooks_internal.marker;
  INSERT INTO webhooks_internal.marker SELECT token FROM webhooks_internal.node;
  SELECT webhooks_internal.everything_changed();
$$;

-- Logical replication copies rows, but not the sequences that numbered them.
CREATE FUNCTION webhooks_internal.pass_copied_keys() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  numbered record;
BEGIN
  FOR numbered IN
    SELECT c.oid::regclass AS relation, a.attname FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
    WHERE c.relnamespace = 'webhooks_internal'::regnamespace AND a.attidentity <> '' AND NOT a.attisdropped
  LOOP
    EXECUTE format('SELECT setval($1, max(%1$I)) FROM %2$s HAVING max(%1$I) > coalesce(pg_sequence_last_value($1), 0)', numbered.attname, numbered.relation)
    USING pg_get_serial_sequence(numbered.relation::text, numbered.attname)::regclass;
  END LOOP;
END $$;

CREATE FUNCTION webhooks.hold(endpoint text, account text DEFAULT 'default')
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  target webhooks_internal.endpoint_status := webhooks_internal.find_endpoint(account, endpoint, for_update => true);
BEGIN
  UPDATE webhooks_internal.endpoint e SET held = true WHERE e.key = target.key;
END $$;
COMMENT ON FUNCTION webhooks.hold IS 'Keeps queueing for an endpoint, but sends it nothing.';

CREATE FUNCTION webhooks.release(endpoint text, account text DEFAULT 'default')
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  target webhooks_internal.endpoint_status := webhooks_internal.find_endpoint(account, endpoint, for_update => true);
BEGIN
  UPDATE webhooks_internal.endpoint e SET held = false WHERE e.key = target.key;
END $$;
COMMENT ON FUNCTION webhooks.release IS 'Undoes hold.';

CREATE FUNCTION webhooks.hold_all()
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
  UPDATE webhooks_internal.node SET held = true;
  SELECT webhooks_internal.everything_changed();
$$;
COMMENT ON FUNCTION webhooks.hold_all IS 'Keeps queueing in this database, but sends nothing.';

CREATE FUNCTION webhooks.release_all(backlog text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  was_copy boolean := (SELECT is_copy FROM webhooks_internal.node_status);
BEGIN
  backlog := webhooks_internal.choice(backlog, 'backlog', 'send', 'cancel');
  IF backlog IS NULL AND was_copy THEN
    PERFORM webhooks_internal.fail('55000', 'backlog', 'this database is a restored or copied one, so say what to do with its backlog',
      'Its endpoints are those of the original, which may have sent the pending deliveries already.',
      'Pass backlog => ''send'' if this database replaces the original, or backlog => ''cancel'' to end them as failed.');
  END IF;
  PERFORM webhooks_internal.claim_database(), webhooks_internal.pass_copied_keys();
  IF backlog = 'cancel' THEN
    -- The scheduled events that came due in a copy are part of its backlog.
    PERFORM webhooks_internal.queue_due_events();
    PERFORM webhooks_internal.end_deliveries(batch, 'stopped: The backlog was cancelled.')
    FROM webhooks_internal.pending_ids(ARRAY(SELECT endpoint FROM webhooks_internal.queue_head)) batch;
  END IF;
  IF was_copy THEN
    UPDATE webhooks_internal.source SET hub = DEFAULT;
    -- A shard's tokens are its manager's, and follow it.
    PERFORM webhooks_internal.warn(
      format('tokens that came with this copy still work, even if the original has revoked them since: %s', count(*)),
      'Look through webhooks.tokens, and pass each that should not work to webhooks.revoke_token().')
    FROM webhooks_internal.token t
    WHERE (t.expires_at <= clock_timestamp()) IS NOT TRUE AND webhooks_internal.copied_by('webhooks_internal.token') IS NULL
    HAVING count(*) > 0;
  END IF;
  UPDATE webhooks_internal.node SET held = false;
END $$;
COMMENT ON FUNCTION webhooks.release_all IS 'Undoes hold_all, and lets a restored or copied database send.';
