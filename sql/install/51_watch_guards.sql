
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
-- The catalog is written directly, because CREATE OR REPLACE TRIGGER would enable a disabled trigger.
CREATE FUNCTION webhooks_internal.follow_renames() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
  renamed record;
BEGIN
  FOR renamed IN SELECT objid, command FROM pg_event_trigger_ddl_commands() WHERE objsubid > 0 LOOP
    WITH RECURSIVE affected (relation) AS (
      SELECT c.oid FROM pg_class c WHERE c.oid = renamed.objid OR c.reloftype = (SELECT t.oid FROM pg_type t WHERE t.typrelid = renamed.objid)
      UNION
      SELECT i.inhrelid FROM affected JOIN pg_inherits i ON i.inhparent = affected.relation
    )
    UPDATE pg_trigger t SET tgargs = convert_to(webhooks_internal.watch_after(w.definition, renamed.command), getdatabaseencoding()) || '\x00'::bytea
    FROM webhooks_internal.watch_trigger w JOIN affected USING (relation)
    WHERE t.oid = w.oid AND t.tgnargs = 1;
  END LOOP;
END $$;

CREATE EVENT TRIGGER webhooks_follow_renames ON ddl_command_end
WHEN TAG IN ('ALTER TABLE', 'ALTER TYPE', 'ALTER FOREIGN TABLE', 'ALTER VIEW', 'ALTER MATERIALIZED VIEW')
EXECUTE FUNCTION webhooks_internal.follow_renames();
ALTER EVENT TRIGGER webhooks_follow_renames ENABLE ALWAYS;
