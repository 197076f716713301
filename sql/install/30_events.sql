
-- An untyped literal or parameter picks the text form, which checks that it is JSON.
CREATE FUNCTION webhooks.emit(type text, data text, account text DEFAULT 'default',
  subject text DEFAULT NULL, labels jsonb DEFAULT NULL, idempotency_key text DEFAULT NULL)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_emit_text';
COMMENT ON FUNCTION webhooks.emit(text, text, text, text, jsonb, text) IS
  'Stores an event from JSON text and returns its id. It is sent when the transaction commits.';

CREATE FUNCTION webhooks.emit(type text, data json, account text DEFAULT 'default',
  subject text DEFAULT NULL, labels jsonb DEFAULT NULL, idempotency_key text DEFAULT NULL)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_emit_json';
COMMENT ON FUNCTION webhooks.emit(text, json, text, text, jsonb, text) IS
  'Stores an event from a json value and returns its id. It is sent when the transaction commits.';

CREATE FUNCTION webhooks.emit(type text, data jsonb, account text DEFAULT 'default',
  subject text DEFAULT NULL, labels jsonb DEFAULT NULL, idempotency_key text DEFAULT NULL)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_emit_jsonb';
COMMENT ON FUNCTION webhooks.emit(text, jsonb, text, text, jsonb, text) IS
  'Stores an event from a jsonb value and returns its id. It is sent when the transaction commits.';

CREATE FUNCTION webhooks.define_event_type(type text, description text DEFAULT NULL, schema_version text DEFAULT NULL,
  versioned boolean DEFAULT NULL, available boolean DEFAULT NULL, labels jsonb DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
  type := webhooks_internal.check_type(type);
  schema_version := webhooks_internal.trimmed(schema_version);
  labels := webhooks_internal.check_filter(labels, 'labels');
  PERFORM webhooks_internal.check_rule('schema_version', length(schema_version) BETWEEN 1 AND 64, 'It must have 1 to 64 characters.'),
    webhooks_internal.check_description(description);
  INSERT INTO webhooks_internal.event_type AS t
  VALUES (webhooks_internal.fold(type), type, nullif(description, ''), coalesce(schema_version, '1'),
    coalesce(versioned, false), coalesce(available, true), coalesce(labels, '{}'))
  ON CONFLICT ON CONSTRAINT event_type_pkey DO UPDATE SET
    name = type,
    description = nullif(coalesce(description, t.description), ''),
    schema_version = coalesce(schema_version, t.schema_version),
    versioned = coalesce(versioned, t.versioned),
    available = coalesce(available, t.available),
    labels = coalesce(labels, t.labels);
END $$;
COMMENT ON FUNCTION webhooks.define_event_type IS 'Adds an event type to the catalog, or changes the fields that are given.';
