
CREATE VIEW webhooks_internal.sealed_value AS
SELECT sealed FROM webhooks_internal.secret
UNION ALL
SELECT unnest(header_values) FROM webhooks_internal.revision WHERE cardinality(header_values) > 0
UNION ALL
SELECT sealed FROM webhooks_internal.revision, unnest(array_remove(ARRAY[oauth2, client_identity, ca_certificate], NULL)) sealed;

-- Turns the key into what its table holds, and back. With a salt, whoever knew one key learns nothing of the next.
CREATE FUNCTION webhooks_internal.toggle_mask(key bytea, salt uuid) RETURNS bytea
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
  pad bytea := (SELECT sha256(mask || uuid_send(salt)) FROM webhooks_internal.key_mask);
BEGIN
  FOR i IN 0..31 LOOP
    key := set_byte(key, i, get_byte(key, i) # get_byte(pad, i));
  END LOOP;
  RETURN key;
END $$;

-- WITH NO DATA skips the view's query, which is what keeps the mask.
CREATE FUNCTION webhooks_internal.keep_key_mask() RETURNS event_trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = 'webhooks_internal' AND c.relname = 'key_mask' AND NOT c.relispopulated)
  THEN
    RAISE object_not_in_prerequisite_state USING
      MESSAGE = 'emptying webhooks_internal.key_mask would destroy the key that seals webhook secrets',
      HINT = 'Leave this materialized view out, or refresh it without WITH NO DATA.';
  END IF;
END $$;

CREATE EVENT TRIGGER webhooks_keep_key_mask ON ddl_command_end WHEN TAG IN ('REFRESH MATERIALIZED VIEW')
EXECUTE FUNCTION webhooks_internal.keep_key_mask();
ALTER EVENT TRIGGER webhooks_keep_key_mask ENABLE ALWAYS;

-- These two run with the caller's rights, so a grant alone gives nobody the key.
CREATE FUNCTION webhooks.export_key() RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  key text := webhooks_internal.key_text();
BEGIN
  -- A standby can give the key too.
  IF NOT current_setting('transaction_read_only')::boolean THEN
    UPDATE webhooks_internal.node SET key_exported = true WHERE NOT key_exported;
  END IF;
  RETURN key;
END $$;
COMMENT ON FUNCTION webhooks.export_key IS 'Returns the key that seals secrets, in the key file''s format. A restored dump needs it.';

CREATE FUNCTION webhooks.import_key(key text, discard_unreadable boolean DEFAULT false, reseal boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
  PERFORM webhooks_internal.key_opens(key, '');
  -- Nothing may be sealed under the old key between the check and the change.
  LOCK webhooks_internal.secret, webhooks_internal.revision IN SHARE ROW EXCLUSIVE MODE;
  IF discard_unreadable THEN
    DELETE FROM webhooks_internal.secret s WHERE NOT webhooks_internal.key_opens(key, s.sealed);
    UPDATE webhooks_internal.revision r SET header_names = '{}', header_values = '{}'
    WHERE EXISTS (SELECT FROM unnest(r.header_values) sealed WHERE NOT webhooks_internal.key_opens(key, sealed));
    UPDATE webhooks_internal.revision r SET oauth2 = NULL, client_identity = NULL, client_certificate_expires_at = NULL, ca_certificate = NULL
    WHERE EXISTS (SELECT FROM unnest(array_remove(ARRAY[r.oauth2, r.client_identity, r.ca_certificate], NULL)) sealed
      WHERE NOT webhooks_internal.key_opens(key, sealed));
  END IF;
  IF EXISTS (SELECT FROM webhooks_internal.sealed_value v WHERE NOT webhooks_internal.key_opens(key, v.sealed)) THEN
    PERFORM webhooks_internal.fail('22023', 'key', 'the key is wrong: it does not open the stored webhook secrets',
      hint => 'Give the key that webhooks.export_key() returned where the secrets were made.');
  END IF;
  -- One key file serves the whole cluster, so a database that brings its own key has to change over.
  IF reseal THEN
    UPDATE webhooks_internal.secret s SET sealed = webhooks_internal.key_reseal(key, s.sealed),
      previous_sealed = webhooks_internal.key_reseal(key, s.previous_sealed);
    UPDATE webhooks_internal.revision r SET header_values = ARRAY(SELECT webhooks_internal.key_reseal(key, unnest(r.header_values)))
    WHERE cardinality(r.header_values) > 0;
    UPDATE webhooks_internal.revision r SET oauth2 = webhooks_internal.key_reseal(key, r.oauth2),
      client_identity = webhooks_internal.key_reseal(key, r.client_identity), ca_certificate = webhooks_internal.key_reseal(key, r.ca_certificate)
    WHERE num_nonnulls(r.oauth2, r.client_identity, r.ca_certificate) > 0;
    key := webhooks_internal.key_text();
  END IF;
  PERFORM webhooks_internal.key_import(key), webhooks_internal.everything_changed();
  UPDATE webhooks_internal.node SET key_exported = true WHERE NOT key_exported;
END $$;
COMMENT ON FUNCTION webhooks.import_key IS
  'Checks a key against the stored secrets and makes it the one in use: in the key file if one is set, or else in the key table.';
