
CREATE FUNCTION webhooks.enable_endpoint(endpoint text, account text DEFAULT 'default')
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  target webhooks_internal.endpoint_status := webhooks_internal.find_endpoint(account, endpoint, for_update => true);
BEGIN
  -- After a pause the worker may still be ending the backlog, and the new epoch lets it finish.
  UPDATE webhooks_internal.endpoint e
  SET active = true, resumes = e.resumes + 1, epoch = e.epoch + (target.state = 'paused')::integer, updated_at = clock_timestamp()
  WHERE e.key = target.key;
END $$;
COMMENT ON FUNCTION webhooks.enable_endpoint IS 'Makes an inactive or paused endpoint receive new events again.';

CREATE FUNCTION webhooks.disable_endpoint(endpoint text, account text DEFAULT 'default')
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  target webhooks_internal.endpoint_status := webhooks_internal.find_endpoint(account, endpoint, for_update => true);
BEGIN
  UPDATE webhooks_internal.endpoint e SET active = false, epoch = e.epoch + 1, updated_at = clock_timestamp() WHERE e.key = target.key;
  RETURN webhooks_internal.end_pending(target.key, webhooks_internal.stop_reason('inactive'));
END $$;
COMMENT ON FUNCTION webhooks.disable_endpoint IS 'Stops new events for an endpoint, and returns how many pending deliveries it ended.';

CREATE FUNCTION webhooks.delete_endpoint(endpoint text, account text DEFAULT 'default')
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  target webhooks_internal.endpoint_status := webhooks_internal.find_endpoint(account, endpoint, for_update => true);
BEGIN
  UPDATE webhooks_internal.endpoint e
  SET active = false, epoch = e.epoch + 1, events = '{}', filter = '{}', description = NULL, deleted_at = clock_timestamp()
  WHERE e.key = target.key;
  UPDATE webhooks_internal.revision r SET header_values = '{}' WHERE r.endpoint = target.key;
  DELETE FROM webhooks_internal.secret s WHERE s.account = target.account AND s.owner = target.key;
  PERFORM webhooks_internal.resubscribe(target.account, target.key, target.events, '{}');
  RETURN webhooks_internal.end_pending(target.key, webhooks_internal.stop_reason('deleted'));
END $$;
COMMENT ON FUNCTION webhooks.delete_endpoint IS
  'Removes an endpoint with its secret and header values, and returns how many pending deliveries it ended.';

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
BEGIN
  backlog := webhooks_internal.choice(backlog, 'backlog', 'send', 'cancel');
  IF backlog IS NULL AND (SELECT is_copy FROM webhooks_internal.node_status) THEN
    PERFORM webhooks_internal.fail('55000', 'backlog', 'this database is a restored or copied one, so say what to do with its backlog',
      'Its endpoints are those of the original, which may have sent the pending deliveries already.',
      'Pass backlog => ''send'' if this database replaces the original, or backlog => ''cancel'' to end them as failed.');
  END IF;
  IF backlog = 'cancel' THEN
    PERFORM webhooks_internal.end_pending(endpoint, 'stopped: The backlog was cancelled.')
    FROM unnest(ARRAY(SELECT endpoint FROM webhooks_internal.queue_head)) endpoint;
  END IF;
  UPDATE webhooks_internal.node SET held = false;
  PERFORM webhooks_internal.claim_database(), webhooks_internal.everything_changed();
END $$;
COMMENT ON FUNCTION webhooks.release_all IS 'Undoes hold_all, and lets a restored or copied database send.';
