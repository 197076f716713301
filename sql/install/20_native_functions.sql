
-- The helpers that src/api implements.

-- Errors that name the parameter at fault and keep the statement, which may hold a secret, out of the log.
CREATE FUNCTION webhooks_internal.fail(code text, parameter text, message text, detail text DEFAULT NULL, hint text DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_fail';
CREATE FUNCTION webhooks_internal.warn(message text, hint text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_warn';

-- Routing rules.
CREATE FUNCTION webhooks_internal.fold(name text)
RETURNS text LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_fold';
CREATE FUNCTION webhooks_internal.type_pattern(type text)
RETURNS text LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_type_pattern';
CREATE FUNCTION webhooks_internal.matching_patterns(type text)
RETURNS text[] LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_matching_patterns';
CREATE FUNCTION webhooks_internal.endpoint_wants(endpoint integer, account text, type text, subject text, labels jsonb)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_endpoint_wants';
CREATE FUNCTION webhooks_internal.routing_obstacle(patterns text[], filter jsonb)
RETURNS text LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'webhooks_routing_obstacle';

-- Ids and bodies.
CREATE FUNCTION webhooks_internal.new_id(prefix text)
RETURNS text LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'webhooks_new_id';
CREATE FUNCTION webhooks_internal.first_id(prefix text, at timestamptz)
RETURNS text LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_first_id';
CREATE FUNCTION webhooks_internal.id_time(id text)
RETURNS timestamptz LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_id_time';
CREATE FUNCTION webhooks_internal.payload(id text, type text, schema_version text, created_at timestamptz, state_version bigint, data text)
RETURNS text LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'webhooks_payload';
CREATE FUNCTION webhooks_internal.subscriber_email(data text)
RETURNS text LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_subscriber_email';

-- Queueing and sending.
CREATE FUNCTION webhooks_internal.enqueue(event_id text, subject text, size integer, replay_of text,
  endpoint integer, revision integer, epoch integer, envelope boolean, ordered boolean)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_enqueue';
CREATE FUNCTION webhooks_internal.latest_deliveries(event_ids text[], endpoint integer)
RETURNS text[] LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_latest_deliveries';
CREATE FUNCTION webhooks_internal.schedule_bucket(account text)
RETURNS integer LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_schedule_bucket';
CREATE FUNCTION webhooks_internal.queue_due_events()
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_queue_due_events';
CREATE FUNCTION webhooks_internal.emit_notice(account text, type text, subject text, data text)
RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'webhooks_emit_notice';
CREATE FUNCTION webhooks_internal.server_status()
RETURNS jsonb LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_server_status';
CREATE FUNCTION webhooks_internal.keep_events_seconds()
RETURNS integer LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'webhooks_keep_events_seconds';
CREATE FUNCTION webhooks_internal.standby_is_behind()
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_standby_is_behind';
-- Differs for each start of this server from a backup, and is null if there was none.
CREATE FUNCTION webhooks_internal.backup_start()
RETURNS text LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'webhooks_backup_start';

-- What to tell the worker and other sessions at commit.
CREATE FUNCTION webhooks_internal.endpoint_changed(endpoint integer)
RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'webhooks_endpoint_changed';
CREATE FUNCTION webhooks_internal.everything_changed()
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_everything_changed';
CREATE FUNCTION webhooks_internal.routing_changed()
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_routing_changed';
CREATE FUNCTION webhooks_internal.warn_unless_preloaded()
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_warn_unless_preloaded';
