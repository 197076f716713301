
-- A watch runs SQL as its table's owner, so the TRIGGER privilege must not be enough to write one by hand.
CREATE FUNCTION webhooks_internal.require_table_owner() RETURNS event_trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  foreign_table regclass;
BEGIN
  SELECT c.oid INTO foreign_table
  FROM pg_event_trigger_ddl_commands() d
  JOIN pg_trigger t ON (d.classid, d.objid) = (t.tableoid, t.oid)
  JOIN pg_class c ON c.oid = t.tgrelid
  JOIN pg_proc p ON p.oid = t.tgfoid
  JOIN pg_namespace n ON n.oid = p.pronamespace
  WHERE n.nspname = 'webhooks_internal' AND NOT pg_has_role(c.relowner, 'USAGE');
  IF FOUND THEN
    RAISE insufficient_privilege USING MESSAGE = format('must be owner of table %s', foreign_table);
  END IF;
END $$;

CREATE EVENT TRIGGER webhooks_require_table_owner ON ddl_command_end WHEN TAG IN ('CREATE TRIGGER')
EXECUTE FUNCTION webhooks_internal.require_table_owner();

-- A dump keeps only a column's present name, so a watch must hear of a rename when it happens.
CREATE FUNCTION webhooks_internal.follow_renames() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
  PERFORM webhooks_internal.follow_rename(objid, command) FROM pg_event_trigger_ddl_commands() WHERE objsubid > 0;
END $$;

CREATE EVENT TRIGGER webhooks_follow_renames ON ddl_command_end
WHEN TAG IN ('ALTER TABLE', 'ALTER TYPE', 'ALTER FOREIGN TABLE', 'ALTER VIEW', 'ALTER MATERIALIZED VIEW')
EXECUTE FUNCTION webhooks_internal.follow_renames();
ALTER EVENT TRIGGER webhooks_follow_renames ENABLE ALWAYS;
