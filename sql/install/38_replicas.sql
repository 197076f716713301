
-- The subscription that copies one of our tables from another server, if any does.
CREATE FUNCTION webhooks_internal.copied_by(relation regclass) RETURNS name
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT s.subname FROM pg_subscription_rel r JOIN pg_subscription s ON s.oid = r.srsubid WHERE r.srrelid = relation LIMIT 1);
END $$;

-- A local change to replicated configuration would be overwritten, or would take a key that the
-- publisher uses later, which stops replication. Changes that replication applies fire no such trigger.
CREATE FUNCTION webhooks_internal.refuse_on_subscriber() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM webhooks_internal.fail('55000', NULL, 'endpoints, secrets, tokens, profiles and event types cannot be changed on this server',
    format('Subscription "%s" copies them from another server.', subscription),
    'Make the change on the publisher. To stop sending from this server, call webhooks.hold_all().')
  FROM webhooks_internal.copied_by(TG_RELID) subscription WHERE subscription IS NOT NULL;
  RETURN coalesce(NEW, OLD);
END $$;

DO $$
DECLARE
  name text;
BEGIN
  FOREACH name IN ARRAY '{custom_profile,event_type,endpoint,revision,subscription,secret,token}'::text[] LOOP
    EXECUTE format('CREATE OR REPLACE TRIGGER refuse_on_subscriber BEFORE INSERT OR UPDATE OR DELETE ON webhooks_internal.%I '
      'FOR EACH ROW EXECUTE FUNCTION webhooks_internal.refuse_on_subscriber()', name);
  END LOOP;
END $$;

-- A publication of all tables also has those that describe one server alone. What a subscription does to them is ignored.
CREATE FUNCTION webhooks_internal.keep_own_row() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF pg_trigger_depth() > 1 OR NOT EXISTS (SELECT FROM pg_stat_subscription s WHERE s.pid = pg_backend_pid()) THEN
    RETURN coalesce(NEW, OLD);
  END IF;
  -- A publisher with 0.1.0 sends a key that has no mask, and its subscribers may rely on that.
  IF TG_TABLE_NAME = 'key' AND TG_OP = 'INSERT' AND to_jsonb(NEW) ->> 'salt' IS NULL THEN
    DELETE FROM webhooks_internal.key;
    RETURN NEW;
  END IF;
  RETURN NULL;
END $$;

-- No trigger can skip a TRUNCATE, so the rows are put back. That goes for a script that empties every table too,
-- since nothing else would bring them back. But whoever truncates the key table here means to be rid of the key.
CREATE FUNCTION webhooks_internal.keep_own_rows() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  setting text := 'webhooks_internal.rows_of_' || TG_TABLE_NAME;
BEGIN
  IF TG_TABLE_NAME = 'key' AND NOT EXISTS (SELECT FROM pg_stat_subscription s WHERE s.pid = pg_backend_pid()) THEN
    RETURN NULL;
  ELSIF TG_WHEN = 'BEFORE' THEN
    EXECUTE format($sql$SELECT set_config($1, coalesce(jsonb_agg(t), '[]')::text, true) FROM %s t$sql$, TG_RELID::regclass) USING setting;
  ELSE
    EXECUTE format('INSERT INTO %1$s SELECT * FROM jsonb_populate_recordset(NULL::%1$s, $1)', TG_RELID::regclass) USING current_setting(setting)::jsonb;
  END IF;
  RETURN NULL;
END $$;

DO $$
DECLARE
  name text;
BEGIN
  FOREACH name IN ARRAY '{node,key,retention_mark,builtin_profile}'::text[] LOOP
    EXECUTE format($sql$
      CREATE OR REPLACE TRIGGER keep_own_row BEFORE INSERT OR UPDATE OR DELETE ON webhooks_internal.%1$I
      FOR EACH ROW WHEN (current_setting('session_replication_role') = 'replica') EXECUTE FUNCTION webhooks_internal.keep_own_row();
      CREATE OR REPLACE TRIGGER save_own_rows BEFORE TRUNCATE ON webhooks_internal.%1$I EXECUTE FUNCTION webhooks_internal.keep_own_rows();
      CREATE OR REPLACE TRIGGER restore_own_rows AFTER TRUNCATE ON webhooks_internal.%1$I EXECUTE FUNCTION webhooks_internal.keep_own_rows();
      ALTER TABLE webhooks_internal.%1$I ENABLE ALWAYS TRIGGER keep_own_row, ENABLE ALWAYS TRIGGER save_own_rows, ENABLE ALWAYS TRIGGER restore_own_rows
    $sql$, name);
  END LOOP;
END $$;
