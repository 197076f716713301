
-- The definitions that watches' triggers hold.
CREATE FUNCTION webhooks_internal.watch_problem(trigger oid) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'webhooks_watch_problem';
CREATE FUNCTION webhooks_internal.describe_watch(definition text) RETURNS jsonb
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_describe_watch';

-- Ends the events that wait for this transaction's commit, about a subject or with null about the whole account.
CREATE FUNCTION webhooks_internal.erase_waiting(account text, subject text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_erase_waiting';

-- A watch's whole definition is its trigger's argument, with columns by name, so that a
-- schema-only dump keeps it.
CREATE FUNCTION webhooks_internal.capture_row() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_capture_row';

CREATE FUNCTION webhooks_internal.capture_subscriber() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_capture_subscriber';

CREATE VIEW webhooks_internal.watch_trigger AS
SELECT t.oid, t.tgrelid AS relation, c.relowner AS owner, n.oid AS namespace, n.nspname::text AS schema_name,
  c.relname::text AS table_name, t.tgname::text AS name, t.tgparentid AS parent, p.proname = 'capture_subscriber' AS is_subscriber,
  -- Anyone who may watch can also write a trigger by hand, and that must not break the view.
  CASE WHEN t.tgnargs = 1 THEN convert_from(rtrim(t.tgargs, decode('00', 'hex')), getdatabaseencoding()) ELSE '' END AS definition
FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid JOIN pg_class c ON c.oid = t.tgrelid JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE p.oid IN ('webhooks_internal.capture_row'::regproc, 'webhooks_internal.capture_subscriber'::regproc);

-- These three run with the caller's rights, since they change the caller's tables.
CREATE FUNCTION webhooks.watch(relation regclass, columns text[] DEFAULT NULL, exclude text[] DEFAULT NULL, event text DEFAULT NULL,
  operations text[] DEFAULT NULL, changed text[] DEFAULT NULL, condition text DEFAULT NULL, payload regproc DEFAULT NULL,
  account text DEFAULT 'default', account_column text DEFAULT NULL, at_commit boolean DEFAULT false, label_columns text[] DEFAULT NULL,
  types jsonb DEFAULT NULL, as_text text[] DEFAULT NULL, context boolean DEFAULT false)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_watch';
COMMENT ON FUNCTION webhooks.watch IS 'Emits <event>.created, .updated and .deleted when a table''s rows change.';

CREATE FUNCTION webhooks.watch_subscribers(subscribers regclass, fields regclass DEFAULT NULL, subscriber_fields regclass DEFAULT NULL,
  tags regclass DEFAULT NULL, subscriber_tags regclass DEFAULT NULL, forms regclass DEFAULT NULL, form_submissions regclass DEFAULT NULL,
  columns jsonb DEFAULT NULL, unsubscribed_status text DEFAULT 'unsubscribed', account text DEFAULT 'default', subject text DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_watch_subscribers';
COMMENT ON FUNCTION webhooks.watch_subscribers IS 'Emits the subscriber.* and form.submitted events from your own tables.';

CREATE FUNCTION webhooks.unwatch(relation regclass, event text DEFAULT '*')
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_unwatch';
COMMENT ON FUNCTION webhooks.unwatch IS 'Removes a table''s watches, or the one for an event. It also undoes watch_subscribers.';

CREATE FUNCTION webhooks.mute(for_session boolean DEFAULT false) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_mute';
COMMENT ON FUNCTION webhooks.mute IS 'Stops watches from emitting for the rest of this transaction, or of this session.';

CREATE FUNCTION webhooks.unmute() RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_unmute';
COMMENT ON FUNCTION webhooks.unmute IS 'Undoes mute.';

CREATE FUNCTION webhooks.annotate(context jsonb) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_annotate';
COMMENT ON FUNCTION webhooks.annotate IS 'Sets the context that watches send with this transaction''s further changes.';

CREATE FUNCTION webhooks.flush_watches() RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_flush_watches';
COMMENT ON FUNCTION webhooks.flush_watches IS 'Makes now the events that watches would make at commit.';

CREATE VIEW webhooks.watches AS
WITH watch AS MATERIALIZED (
  SELECT t.relation, t.is_subscriber, d.*, webhooks_internal.watch_problem(t.oid) AS problem
  FROM webhooks_internal.watch_trigger t, jsonb_to_record(webhooks_internal.describe_watch(t.definition)) AS d (
    event text, columns text[], exclude text[], operations text[], changed text[], condition text, payload text,
    account text, account_column text, role text, mapping jsonb, subject text,
    at_commit boolean, label_columns text[], types jsonb, as_text text[], context boolean)
  WHERE t.parent = 0 AND coalesce(d.role, 'subscribers') = 'subscribers'
)
SELECT relation::regclass, CASE WHEN is_subscriber THEN 'subscribers' ELSE 'table' END AS kind,
  CASE WHEN is_subscriber THEN coalesce(subject, 'subscriber') ELSE event END AS event,
  columns, exclude, operations, changed, condition, payload, account, account_column, mapping, problem IS NULL AS ok, problem,
  coalesce(at_commit, is_subscriber) AS at_commit, label_columns, types, as_text, coalesce(context, false) AS context
FROM watch;

COMMENT ON VIEW webhooks.watches IS 'The watched tables.';
COMMENT ON COLUMN webhooks.watches.relation IS 'The table.';
COMMENT ON COLUMN webhooks.watches.kind IS 'table or subscribers.';
COMMENT ON COLUMN webhooks.watches.event IS 'The start of the event types.';
COMMENT ON COLUMN webhooks.watches.columns IS 'The columns sent.';
COMMENT ON COLUMN webhooks.watches.exclude IS 'The columns never sent.';
COMMENT ON COLUMN webhooks.watches.operations IS 'The operations that emit.';
COMMENT ON COLUMN webhooks.watches.changed IS 'An update emits only if one of these changes.';
COMMENT ON COLUMN webhooks.watches.condition IS 'The SQL condition.';
COMMENT ON COLUMN webhooks.watches.payload IS 'The function that makes the data.';
COMMENT ON COLUMN webhooks.watches.account IS 'The account, unless a column gives it.';
COMMENT ON COLUMN webhooks.watches.account_column IS 'The column that gives the account.';
COMMENT ON COLUMN webhooks.watches.mapping IS 'The column names of a subscriber watch.';
COMMENT ON COLUMN webhooks.watches.ok IS 'False if a schema change has broken it.';
COMMENT ON COLUMN webhooks.watches.problem IS 'What is broken.';
COMMENT ON COLUMN webhooks.watches.at_commit IS 'Whether events are made at commit, from the net change.';
COMMENT ON COLUMN webhooks.watches.label_columns IS 'The columns that become labels.';
COMMENT ON COLUMN webhooks.watches.types IS 'The event types that were chosen for operations.';
COMMENT ON COLUMN webhooks.watches.as_text IS 'The columns sent as strings.';
COMMENT ON COLUMN webhooks.watches.context IS 'Whether events carry the annotation.';
