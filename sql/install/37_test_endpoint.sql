
CREATE FUNCTION webhooks_internal.send_test(revision integer, envelope boolean, event_id text, delivery_id text, data text,
  type text, schema_version text)
RETURNS jsonb LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'webhooks_send_test';

CREATE FUNCTION webhooks.test_endpoint(endpoint text, account text DEFAULT 'default', type text DEFAULT NULL)
RETURNS webhooks.test_result LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
  target webhooks_internal.endpoint_status := webhooks_internal.find_endpoint(account, endpoint);
  profile webhooks_internal.profile := webhooks_internal.find_profile(target.profile, 'endpoint');
  obstacle text := webhooks_internal.routing_obstacle(target.events, target.filter);
  event_id text := webhooks_internal.new_id('evt_test_');
  delivery_id text := webhooks_internal.new_id('dlv_');
  created_at timestamptz := webhooks_internal.id_time(delivery_id);
  data text := format('{"message":%s}', to_json(profile.test_message));
  schema_version text := '1';
  sent record;
BEGIN
  PERFORM webhooks_internal.require_active(target, 'endpoint');
  IF type IS NULL THEN
    type := 'webhook.test';
  ELSE
    SELECT * INTO type, schema_version, data FROM webhooks_internal.find_example(type);
  END IF;
  PERFORM webhooks_internal.fail('55000', NULL, 'this database is not sending webhooks', c.detail, c.hint)
  FROM webhooks_internal.sending_checks() c WHERE NOT c.ok;
  -- Written first, so that a transaction that cannot write sends nothing.
  INSERT INTO webhooks_internal.event (created_at, id, account, type, schema_version, data)
  VALUES (webhooks_internal.id_time(event_id), event_id, account, type, schema_version, data);
  SELECT * INTO sent FROM jsonb_to_record(webhooks_internal.send_test(target.revision, profile.envelope, event_id, delivery_id, data, type, schema_version))
    AS (attempted boolean, duration_ms integer, http_status integer, error text, excerpt text);
  INSERT INTO webhooks_internal.history (id, event_id, endpoint, revision, envelope, livemode, created_at, finished_at, state,
    attempts, attempted_at, duration_ms, http_status, error, excerpt)
  VALUES (delivery_id, event_id, target.key, target.revision, profile.envelope, false, created_at, clock_timestamp(),
    CASE WHEN sent.error IS NULL THEN 'success' ELSE 'failed' END,
    sent.attempted::integer, CASE WHEN sent.attempted THEN created_at END, sent.duration_ms, sent.http_status, sent.error, sent.excerpt);
  RETURN (sent.error IS NULL, event_id, delivery_id, sent.http_status, sent.duration_ms, sent.error, sent.excerpt, obstacle IS NULL, obstacle);
END $$;
COMMENT ON FUNCTION webhooks.test_endpoint IS 'Sends one signed test request now, from this session, and returns what happened.';
