
CREATE FUNCTION webhooks.define_event_type(type text, description text DEFAULT NULL, schema_version text DEFAULT NULL,
  versioned boolean DEFAULT NULL, available boolean DEFAULT NULL, labels jsonb DEFAULT NULL, example json DEFAULT NULL, schema jsonb DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
  -- JSON null removes either.
  new_example json := CASE WHEN json_typeof(example) <> 'null' THEN example END;
  new_schema jsonb := nullif(schema, 'null');
BEGIN
  type := webhooks_internal.check_type(type);
  schema_version := webhooks_internal.trimmed(schema_version);
  labels := webhooks_internal.check_filter(labels, 'labels');
  PERFORM webhooks_internal.check_rule('schema_version', length(schema_version) BETWEEN 1 AND 64, 'It must have 1 to 64 characters.'),
    webhooks_internal.check_description(description),
    webhooks_internal.check_rule('example', octet_length(example::text) <= 65536, 'It may have at most 64 kB.'),
    webhooks_internal.check_rule('schema', octet_length(schema::text) <= 65536, 'It may have at most 64 kB.'),
    webhooks_internal.check_rule('schema', jsonb_typeof(new_schema) IN ('object', 'boolean'), 'A JSON Schema is an object or a boolean.');
  INSERT INTO webhooks_internal.event_type AS t
  VALUES (webhooks_internal.fold(type), type, nullif(description, ''), coalesce(schema_version, '1'),
    coalesce(versioned, false), coalesce(available, true), coalesce(labels, '{}'), new_example, new_schema)
  ON CONFLICT ON CONSTRAINT event_type_pkey DO UPDATE SET
    name = type,
    description = nullif(coalesce(description, t.description), ''),
    schema_version = coalesce(schema_version, t.schema_version),
    versioned = coalesce(versioned, t.versioned),
    available = coalesce(available, t.available),
    labels = coalesce(labels, t.labels),
    example = CASE WHEN example IS NULL THEN t.example ELSE new_example END,
    schema = CASE WHEN schema IS NULL THEN t.schema ELSE new_schema END;
END $$;
COMMENT ON FUNCTION webhooks.define_event_type IS 'Adds an event type to the catalog, or changes the fields that are given.';

CREATE VIEW webhooks_internal.subscriber_type AS
SELECT type, description, format('{"subscriber":{"id":1,"email":"ada@example.com","first_name":"Ada","status":"%s",'
    '"registered_at":"2026-07-16T10:30:00Z","fields":[{"id":1,"personalization_tag_name":"CITY","value":"Oslo"}],"tags":[%s]}%s}',
  status, tags, about)::json AS example
FROM (VALUES
  ('subscriber.created', 'A subscriber was added.', 'active', '', ''),
  ('subscriber.updated', 'A subscriber''s details or field values changed.', 'active', '', ''),
  ('subscriber.unsubscribed', 'A subscriber unsubscribed.', 'unsubscribed', '', ''),
  ('subscriber.tag_added', 'A subscriber gained a tag.', 'active', '{"id":1,"name":"vip"}', ',"tag":{"id":1,"name":"vip"}'),
  ('subscriber.tag_removed', 'A subscriber lost a tag.', 'active', '', ',"tag":{"id":1,"name":"vip"}'),
  ('form.submitted', 'A subscriber submitted a form.', 'active', '', ',"form":{"id":1,"name":"Newsletter"}')
) AS t (type, description, status, tags, about);

-- The catalog and the types that watches emit, but for those of a watch that serves only another account than the token's.
CREATE FUNCTION webhooks_internal.listed_types()
RETURNS TABLE (type text, description text, schema_version text, versioned boolean, available boolean, labels jsonb,
  example json, schema jsonb, derived boolean)
LANGUAGE plpgsql STABLE ROWS 50 SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
  RETURN QUERY
    SELECT coalesce(t.name, w.type COLLATE "default"), coalesce(t.description, s.description), coalesce(t.schema_version, '1'), coalesce(t.versioned, false),
      coalesce(t.available, true), coalesce(t.labels, '{}'), coalesce(t.example, s.example), t.schema, w.type IS NOT NULL
    FROM webhooks_internal.event_type t
    FULL JOIN (
      SELECT webhooks_internal.fold(w.type) COLLATE "default" AS folded, min(w.type) AS type, bool_or(w.operation IS NULL) AS is_subscriber
      FROM webhooks_internal.watched_type w WHERE (w.account = webhooks_internal.token_account()) IS NOT FALSE GROUP BY 1
    ) w ON w.folded = t.folded
    LEFT JOIN webhooks_internal.subscriber_type s ON w.is_subscriber AND s.type = w.folded;
END $$;

CREATE VIEW webhooks.event_types AS SELECT * FROM webhooks_internal.listed_types();

COMMENT ON COLUMN webhooks.event_types.example IS 'An example of its data.';
COMMENT ON COLUMN webhooks.event_types.schema IS 'A JSON Schema of its data, which emit does not check.';
COMMENT ON COLUMN webhooks.event_types.derived IS 'Whether a watch emits it.';

-- What a test of a type sends.
CREATE FUNCTION webhooks_internal.find_example(INOUT type text, OUT schema_version text, OUT data text)
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
  wanted text := webhooks_internal.check_type(type);
BEGIN
  SELECT t.type, t.schema_version, t.example INTO type, schema_version, data
  FROM webhooks.event_types t WHERE webhooks_internal.fold(t.type) = webhooks_internal.fold(wanted);
  IF data IS NULL THEN
    PERFORM webhooks_internal.fail('22023', 'type', format('event type "%s" has no example', wanted),
      hint => 'The view webhooks.event_types shows the examples, and webhooks.define_event_type() adds one.');
  END IF;
END $$;

CREATE FUNCTION webhooks_internal.edit_distance(first text, second text)
RETURNS integer LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_edit_distance';

CREATE FUNCTION webhooks_internal.warn_of_typos() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  unknown text[] := ARRAY(
    SELECT given FROM unnest(NEW.events) given
    WHERE given NOT LIKE '%*' AND (given = ANY (OLD.events)) IS NOT TRUE
      AND (SELECT true FROM webhooks_internal.event_type t WHERE t.folded = webhooks_internal.fold(given)) IS NULL);
BEGIN
  IF unknown <> '{}' THEN
    PERFORM webhooks_internal.warn(format('event type "%s" is not in the catalog', given), format('Did you mean "%s"?', type))
    FROM (
      SELECT DISTINCT ON (given) given, t.type, distance
      FROM webhooks.event_types t, unnest(unknown) given, webhooks_internal.edit_distance(given, t.type) distance ORDER BY given, distance, t.type
    ) nearest
    WHERE distance BETWEEN 1 AND CASE WHEN length(given) < 8 THEN 1 ELSE 2 END;
  END IF;
  RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER warn_of_typos AFTER INSERT OR UPDATE OF events ON webhooks_internal.endpoint
FOR EACH ROW WHEN (NEW.events <> '{*}') EXECUTE FUNCTION webhooks_internal.warn_of_typos();
