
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
  -- The URL and the template stay for as long as the deliveries that show them.
  UPDATE webhooks_internal.revision r
  SET header_values = '{}', oauth2 = NULL, client_identity = NULL, client_certificate_expires_at = NULL, ca_certificate = NULL
  WHERE r.endpoint = target.key;
  DELETE FROM webhooks_internal.secret s WHERE s.account = target.account AND s.owner = target.key;
  PERFORM webhooks_internal.resubscribe(target.account, target.key, target.events, '{}');
  RETURN webhooks_internal.end_pending(target.key, webhooks_internal.stop_reason('deleted'));
END $$;
COMMENT ON FUNCTION webhooks.delete_endpoint IS
  'Removes an endpoint with its secret, header values and credentials, and returns how many pending deliveries it ended.';
