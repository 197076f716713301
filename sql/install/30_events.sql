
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

CREATE FUNCTION webhooks_internal.check_description(description text) RETURNS void
LANGUAGE sql AS $$
  SELECT webhooks_internal.check_rule('description', length(description) <= 2000, 'It may have at most 2000 characters.')
$$;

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

-- Removes locked events with their idempotency keys. Their deliveries are the caller's business.
CREATE FUNCTION webhooks_internal.delete_events(places tid[]) RETURNS void
LANGUAGE sql AS $$
  WITH gone AS (DELETE FROM webhooks_internal.event e WHERE e.ctid = ANY (places) RETURNING e.account, e.idempotency_key)
  DELETE FROM webhooks_internal.idempotency i USING gone
  WHERE gone.idempotency_key IS NOT NULL AND i.account = gone.account AND i.key = gone.idempotency_key
$$;

CREATE FUNCTION webhooks.erase(subject text, account text DEFAULT 'default')
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
#variable_conflict use_variable
DECLARE
  event_ids text[];
  places tid[];
  delivery_ids text[];
  endpoints integer[];
BEGIN
  PERFORM webhooks_internal.require(subject, 'subject'), webhooks_internal.check_account(account);
  -- Each statement waits for whoever is moving a row on, and the next sees where it went.
  SELECT array_agg(e.id), array_agg(e.ctid) INTO event_ids, places
  FROM (SELECT e.id, e.ctid FROM webhooks_internal.event e WHERE e.subject = subject AND e.account = account FOR UPDATE) e;
  WITH gone AS (DELETE FROM webhooks_internal.queue q WHERE q.event_id = ANY (event_ids) RETURNING q.id, q.endpoint)
  SELECT array_agg(gone.id), array_agg(DISTINCT gone.endpoint) INTO delivery_ids, endpoints FROM gone;
  PERFORM webhooks_internal.endpoint_changed(key) FROM unnest(endpoints) key;
  WITH gone AS (DELETE FROM webhooks_internal.history h WHERE h.event_id = ANY (event_ids) RETURNING h.id)
  SELECT delivery_ids || array_agg(gone.id) INTO delivery_ids FROM gone;
  DELETE FROM webhooks_internal.attempt a WHERE a.delivery_id = ANY (delivery_ids);
  PERFORM webhooks_internal.delete_events(places);
  RETURN coalesce(cardinality(event_ids), 0);
END $$;
COMMENT ON FUNCTION webhooks.erase IS 'Removes every event, delivery and attempt about a subject, and returns the number of events.';
