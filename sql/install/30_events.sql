
-- An untyped literal or parameter picks the text form, which checks that it is JSON.
CREATE FUNCTION webhooks.emit(type text, data text, account text DEFAULT 'default',
  subject text DEFAULT NULL, labels jsonb DEFAULT NULL, idempotency_key text DEFAULT NULL, endpoint text DEFAULT NULL, send_at timestamptz DEFAULT NULL)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_emit_text';
COMMENT ON FUNCTION webhooks.emit(text, text, text, text, jsonb, text, text, timestamptz) IS
  'Stores an event from JSON text and returns its id. It is sent when the transaction commits.';

CREATE FUNCTION webhooks.emit(type text, data json, account text DEFAULT 'default',
  subject text DEFAULT NULL, labels jsonb DEFAULT NULL, idempotency_key text DEFAULT NULL, endpoint text DEFAULT NULL, send_at timestamptz DEFAULT NULL)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_emit_json';
COMMENT ON FUNCTION webhooks.emit(text, json, text, text, jsonb, text, text, timestamptz) IS
  'Stores an event from a json value and returns its id. It is sent when the transaction commits.';

CREATE FUNCTION webhooks.emit(type text, data jsonb, account text DEFAULT 'default',
  subject text DEFAULT NULL, labels jsonb DEFAULT NULL, idempotency_key text DEFAULT NULL, endpoint text DEFAULT NULL, send_at timestamptz DEFAULT NULL)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_emit_jsonb';
COMMENT ON FUNCTION webhooks.emit(text, jsonb, text, text, jsonb, text, text, timestamptz) IS
  'Stores an event from a jsonb value and returns its id. It is sent when the transaction commits.';
