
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

-- A publication of all tables brings the node row along with the marker, and the two databases may well have one OID.
CREATE FUNCTION webhooks_internal.disown_replicated_node() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF EXISTS (SELECT FROM pg_stat_subscription s WHERE s.pid = pg_backend_pid()) THEN
    NEW.token := NULL;
  END IF;
  RETURN NEW;
END $$;

CREATE OR REPLACE TRIGGER disown_replicated BEFORE INSERT OR UPDATE ON webhooks_internal.node
FOR EACH ROW EXECUTE FUNCTION webhooks_internal.disown_replicated_node();
ALTER TABLE webhooks_internal.node ENABLE REPLICA TRIGGER disown_replicated;
