
CREATE FUNCTION webhooks.delivery_payload(delivery_id text, account text DEFAULT 'default')
RETURNS text LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  source webhooks_internal.delivery := webhooks_internal.find_delivery(account, delivery_id);
BEGIN
  RETURN (
    SELECT CASE WHEN r.template IS NOT NULL THEN webhooks_internal.render_template(r.template::text, envelope)
      WHEN source.envelope OR r.batch_size IS NOT NULL THEN envelope ELSE v.data END
    FROM webhooks_internal.event v JOIN webhooks_internal.revision r ON r.id = source.revision,
      webhooks_internal.payload(v.id, v.type, v.schema_version, v.created_at, v.state_version, v.data) envelope
    WHERE v.id = source.event_id);
END $$;
COMMENT ON FUNCTION webhooks.delivery_payload IS 'The body that a delivery sends.';

CREATE FUNCTION webhooks.delivery_attempts(delivery_id text, account text DEFAULT 'default')
RETURNS SETOF webhooks.attempts LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  found_id text := (webhooks_internal.find_delivery(account, delivery_id)).id;
BEGIN
  RETURN QUERY SELECT * FROM webhooks.attempts a WHERE a.delivery_id = found_id ORDER BY a.attempt;
END $$;
COMMENT ON FUNCTION webhooks.delivery_attempts IS 'A delivery''s attempts, oldest first.';
