
-- Tells the worker and other sessions of changed configuration.
-- Triggers and not calls, so that changes made by logical replication are announced too.
CREATE FUNCTION webhooks_internal.announce_change() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  changed record := coalesce(NEW, OLD);
BEGIN
  IF TG_TABLE_NAME = 'secret' THEN
    IF changed.owner <> 0 THEN
      PERFORM webhooks_internal.endpoint_changed(changed.owner);
    ELSE
      PERFORM webhooks_internal.endpoint_changed(e.key) FROM webhooks_internal.endpoint e
      WHERE e.account = changed.account AND e.secret_owner = 0 AND e.deleted_at IS NULL;
    END IF;
    RETURN NULL;
  ELSIF TG_TABLE_NAME = 'endpoint' THEN
    PERFORM webhooks_internal.endpoint_changed(changed.key);
  ELSIF TG_TABLE_NAME = 'custom_profile' THEN
    PERFORM webhooks_internal.everything_changed();
  END IF;
  PERFORM webhooks_internal.routing_changed();
  RETURN NULL;
END $$;

DO $$
DECLARE
  name text;
BEGIN
  FOREACH name IN ARRAY '{endpoint,subscription,secret,custom_profile,event_type}'::text[] LOOP
    EXECUTE format('CREATE OR REPLACE TRIGGER announce_change AFTER INSERT OR UPDATE OR DELETE ON webhooks_internal.%I '
      'FOR EACH ROW EXECUTE FUNCTION webhooks_internal.announce_change()', name);
    EXECUTE format('ALTER TABLE webhooks_internal.%I ENABLE ALWAYS TRIGGER announce_change', name);
  END LOOP;
END $$;

-- ENABLE TRIGGER ALL, which ends a restore with --disable-triggers, leaves a trigger that replication does not fire.
CREATE FUNCTION webhooks_internal.keep_announcing() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  reset record;
BEGIN
  -- The application's migrations must not pay for a plan that reads every trigger.
  IF NOT EXISTS (SELECT FROM pg_event_trigger_ddl_commands() WHERE schema_name = 'webhooks_internal') THEN
    RETURN;
  END IF;
  FOR reset IN
    SELECT t.tgrelid::regclass AS relation, t.tgname FROM pg_trigger t
    WHERE t.tgrelid = ANY (ARRAY(SELECT objid FROM pg_event_trigger_ddl_commands() WHERE schema_name = 'webhooks_internal'))
      AND t.tgname IN ('announce_change', 'apply_revision', 'keep_own_row', 'save_own_rows', 'restore_own_rows') AND t.tgenabled = 'O'
  LOOP
    EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER %I', reset.relation, reset.tgname);
    -- For whatever was loaded while it was off.
    PERFORM webhooks_internal.routing_changed(), webhooks_internal.everything_changed();
  END LOOP;
END $$;

CREATE EVENT TRIGGER webhooks_keep_announcing ON ddl_command_end WHEN TAG IN ('ALTER TABLE')
EXECUTE FUNCTION webhooks_internal.keep_announcing();
ALTER EVENT TRIGGER webhooks_keep_announcing ENABLE ALWAYS;
