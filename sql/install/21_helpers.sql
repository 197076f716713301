
-- Shared by the public functions. These run with their caller's rights and pinned search_path.

CREATE FUNCTION webhooks_internal.require(value anyelement, parameter text) RETURNS anyelement
LANGUAGE plpgsql AS $$
BEGIN
  IF value IS NULL THEN
    PERFORM webhooks_internal.fail('22004', parameter, format('%s must not be null', parameter));
  END IF;
  RETURN value;
END $$;

-- Refuses a value unless it keeps its rule. A null has not been given, and passes.
CREATE FUNCTION webhooks_internal.check_rule(parameter text, is_kept boolean, rule text) RETURNS void
LANGUAGE sql AS $$
  SELECT webhooks_internal.fail('22023', parameter, format('invalid value for %s', parameter), rule) WHERE NOT is_kept
$$;

CREATE FUNCTION webhooks_internal.trimmed(value text) RETURNS text
LANGUAGE sql IMMUTABLE RETURN btrim(value, E' \t\r\n');

-- For keywords, profile names and generated ids.
CREATE FUNCTION webhooks_internal.keyword(value text) RETURNS text
LANGUAGE sql IMMUTABLE RETURN lower(webhooks_internal.trimmed(value) COLLATE "C") COLLATE "default";

CREATE FUNCTION webhooks_internal.choice(value text, parameter text, VARIADIC choices text[]) RETURNS text
LANGUAGE sql AS $$
  SELECT webhooks_internal.check_rule(parameter, webhooks_internal.keyword(value) = ANY (choices),
    format('It must be one of: %s.', array_to_string(choices, ', ')));
  SELECT webhooks_internal.keyword(value);
$$;

CREATE FUNCTION webhooks_internal.find_profile(name text, parameter text) RETURNS webhooks_internal.profile
LANGUAGE plpgsql AS $$
DECLARE
  wanted text := webhooks_internal.keyword(webhooks_internal.require(name, parameter));
  profile webhooks_internal.profile;
BEGIN
  SELECT * INTO profile FROM webhooks_internal.profile p WHERE p.name = wanted;
  IF NOT FOUND THEN
    PERFORM webhooks_internal.fail('42704', parameter, format('profile "%s" does not exist', left(name, 120)),
      hint => 'The view webhooks.profiles lists the profiles.');
  END IF;
  RETURN profile;
END $$;

-- With for_update, changes to one endpoint take turns. Neither emit nor the worker takes that lock.
CREATE FUNCTION webhooks_internal.find_endpoint(account text, endpoint text, for_update boolean DEFAULT false)
RETURNS webhooks_internal.endpoint_status LANGUAGE plpgsql AS $$
DECLARE
  wanted_account text := webhooks_internal.check_account(account);
  wanted_id text := webhooks_internal.trimmed(webhooks_internal.require(endpoint, 'endpoint'));
  status webhooks_internal.endpoint_status;
BEGIN
  IF for_update THEN
    PERFORM FROM webhooks_internal.endpoint e WHERE e.account = wanted_account AND e.id = wanted_id AND e.deleted_at IS NULL FOR UPDATE;
  END IF;
  SELECT * INTO status FROM webhooks_internal.endpoint_status e WHERE e.account = wanted_account AND e.id = wanted_id AND e.deleted_at IS NULL;
  IF NOT FOUND THEN
    PERFORM webhooks_internal.fail('42704', 'endpoint', format('endpoint "%s" does not exist', left(wanted_id, 255)),
      format('The account is "%s".', wanted_account), 'The view webhooks.endpoints lists the endpoints and their accounts.');
  END IF;
  RETURN status;
END $$;

CREATE FUNCTION webhooks_internal.require_active(endpoint webhooks_internal.endpoint_status, parameter text) RETURNS void
LANGUAGE sql AS $$
  SELECT webhooks_internal.fail('55000', parameter, format('endpoint "%s" is not active', endpoint.id),
    format('It is %s.', endpoint.state), CASE WHEN endpoint.state <> 'deleted' THEN 'Call webhooks.enable_endpoint() first.' END)
  WHERE endpoint.state <> 'active'
$$;

CREATE FUNCTION webhooks_internal.stop_reason(state text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN 'stopped: The endpoint was ' || CASE WHEN state IN ('paused', 'deleted') THEN state ELSE 'disabled' END || '.';

-- Ends an endpoint's pending deliveries, or only the listed ones, as failed.
CREATE FUNCTION webhooks_internal.end_pending(endpoint integer, reason text, ids text[] DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
  ended_count bigint;
BEGIN
  WITH ended AS (
    DELETE FROM webhooks_internal.queue q
    WHERE CASE WHEN ids IS NULL THEN q.endpoint = end_pending.endpoint ELSE q.id = ANY (ids) END
    RETURNING q.*
  )
  INSERT INTO webhooks_internal.history
    (created_at, finished_at, endpoint, revision, state, attempts, livemode, envelope, id, event_id, replay_of, error)
  SELECT q.created_at, clock_timestamp(), q.endpoint, q.revision, 'failed', q.attempts, true, q.envelope, q.id, q.event_id, q.replay_of, reason
  FROM ended q;
  GET DIAGNOSTICS ended_count = ROW_COUNT;
  PERFORM webhooks_internal.endpoint_changed(endpoint);
  RETURN ended_count;
END $$;

-- The first due time of each endpoint that has pending deliveries, by skipping through the index.
CREATE VIEW webhooks_internal.queue_head AS
WITH RECURSIVE head AS (
  (SELECT endpoint, due_at FROM webhooks_internal.queue ORDER BY endpoint, due_at LIMIT 1)
  UNION ALL
  SELECT next.* FROM head, LATERAL (
    SELECT q.endpoint, q.due_at FROM webhooks_internal.queue q WHERE q.endpoint > head.endpoint ORDER BY q.endpoint, q.due_at LIMIT 1
  ) next
)
SELECT * FROM head;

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
    EXECUTE format('CREATE TRIGGER announce_change AFTER INSERT OR UPDATE OR DELETE ON webhooks_internal.%I '
      'FOR EACH ROW EXECUTE FUNCTION webhooks_internal.announce_change()', name);
    EXECUTE format('ALTER TABLE webhooks_internal.%I ENABLE ALWAYS TRIGGER announce_change', name);
  END LOOP;
END $$;
