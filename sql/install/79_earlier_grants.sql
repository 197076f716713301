
-- A dump's grants name a function by the parameters that it had then, and ours gain more at their end.
CREATE FUNCTION webhooks_internal.extend_signatures() RETURNS event_trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_extend_signatures';

CREATE EVENT TRIGGER webhooks_extend_signatures ON ddl_command_start WHEN TAG IN ('GRANT', 'REVOKE')
EXECUTE FUNCTION webhooks_internal.extend_signatures();
ALTER EVENT TRIGGER webhooks_extend_signatures ENABLE ALWAYS;
