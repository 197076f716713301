
CREATE FUNCTION webhooks.history(endpoint text, mode text DEFAULT 'all', state text DEFAULT NULL, max_rows integer DEFAULT 50,
  before text DEFAULT NULL, account text DEFAULT 'default')
RETURNS SETOF webhooks.deliveries LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_variable
DECLARE
  key integer := (webhooks_internal.find_endpoint(account, endpoint)).key;
  below text := coalesce(webhooks_internal.keyword(before), webhooks_internal.first_id('dlv_', 'infinity'));
  below_time timestamptz := webhooks_internal.id_time(below);
  -- A first attempt is due when it is made, so this leaves out the retries that are still to come.
  latest_due timestamptz := least(below_time, clock_timestamp());
  ids text[];
BEGIN
  mode := webhooks_internal.choice(webhooks_internal.require(mode, 'mode'), 'mode', 'all', 'production', 'test');
  state := nullif(webhooks_internal.choice(state, 'state', 'all', 'pending', 'success', 'failed', 'dead'), 'all');
  PERFORM webhooks_internal.check_rule('max_rows', webhooks_internal.require(max_rows, 'max_rows') BETWEEN 1 AND 100000, 'It must be between 1 and 100000.'),
    webhooks_internal.check_rule('before', starts_with(below, 'dlv_') AND below_time IS NOT NULL, 'It must be a delivery id.');
  -- The newest rows of each index range are merged, so the cost does not grow with the history.
  -- BETWEEN, IS TRUE and the row comparison keep the planner from walking a primary key instead.
  ids := ARRAY(
    SELECT h.id FROM webhooks_internal.history_class c, LATERAL (
      SELECT h.id FROM webhooks_internal.history h
      WHERE h.endpoint = key AND h.state = c.state AND h.livemode BETWEEN c.livemode AND c.livemode AND h.id < below
      ORDER BY h.livemode DESC, h.id DESC LIMIT max_rows
    ) h
    WHERE (state IS NULL OR c.state::text = state) AND (mode = 'all' OR c.livemode = (mode = 'production')));
  IF mode <> 'test' AND coalesce(state, 'pending') = 'pending' THEN
    ids := ids || ARRAY(
      (SELECT q.id FROM webhooks_internal.queue q
        WHERE q.endpoint = key AND q.attempts = 0 AND q.due_at <= latest_due AND (q.id < below) IS TRUE
        ORDER BY q.due_at DESC LIMIT max_rows)
      UNION ALL
      (SELECT q.id FROM webhooks_internal.queue q
        WHERE (q.endpoint, q.id) < (key, below) AND q.endpoint >= key AND q.attempts > 0
        ORDER BY q.endpoint DESC, q.id DESC LIMIT max_rows));
  END IF;
  ids := ARRAY(SELECT id FROM unnest(ids) id ORDER BY id COLLATE "C" DESC LIMIT max_rows);
  RETURN QUERY SELECT d.* FROM unnest(ids) id, LATERAL (SELECT * FROM webhooks.deliveries d WHERE d.id = id.id LIMIT 1) d;
END $$;
COMMENT ON FUNCTION webhooks.history IS 'An endpoint''s deliveries, newest first.';

CREATE FUNCTION webhooks_internal.find_delivery(account text, delivery_id text) RETURNS webhooks_internal.delivery
LANGUAGE plpgsql AS $$
DECLARE
  wanted_account text := webhooks_internal.check_account(account);
  wanted_id text := webhooks_internal.keyword(webhooks_internal.require(delivery_id, 'delivery_id'));
  delivery webhooks_internal.delivery;
BEGIN
  SELECT d.* INTO delivery FROM webhooks_internal.delivery d
  WHERE d.id = wanted_id AND (SELECT e.account FROM webhooks_internal.endpoint e WHERE e.key = d.endpoint) = wanted_account;
  IF NOT FOUND THEN
    PERFORM webhooks_internal.fail('42704', 'delivery_id', format('delivery "%s" does not exist', left(wanted_id, 120)),
      format('The account is "%s".', wanted_account), 'A delivery id starts with "dlv_", and retention removes old ones. retry_now and cancel take an endpoint as endpoint => its id.');
  END IF;
  RETURN delivery;
END $$;

CREATE FUNCTION webhooks.replay(delivery_id text, use_current boolean DEFAULT false, account text DEFAULT 'default')
RETURNS text LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  source webhooks_internal.delivery := webhooks_internal.find_delivery(account, delivery_id);
  target webhooks_internal.endpoint_status;
  event record;
BEGIN
  PERFORM webhooks_internal.require(use_current, 'use_current');
  IF source.state = 'pending' THEN
    PERFORM webhooks_internal.fail('55000', 'delivery_id', format('delivery "%s" is still pending', source.id),
      hint => 'Send it now with webhooks.retry_now().');
  ELSIF NOT source.livemode THEN
    PERFORM webhooks_internal.fail('55000', 'delivery_id', format('delivery "%s" is a test, and cannot be replayed', source.id),
      hint => 'Call webhooks.test_endpoint() again.');
  END IF;
  SELECT * INTO target FROM webhooks_internal.endpoint_status e WHERE e.key = source.endpoint;
  PERFORM webhooks_internal.require_active(target, 'delivery_id');
  -- The lock keeps retention away, and makes racing callers see each other's replay below.
  SELECT v.subject, octet_length(v.data) AS size INTO event FROM webhooks_internal.event v WHERE v.id = source.event_id FOR NO KEY UPDATE;
  IF NOT FOUND THEN
    PERFORM webhooks_internal.fail('42704', 'delivery_id', format('delivery "%s" does not exist', source.id));
  END IF;
  RETURN coalesce(
    (SELECT q.id FROM webhooks_internal.queue q WHERE q.replay_of = source.id),
    webhooks_internal.enqueue(source.event_id, event.subject, event.size, source.id, target.key,
      CASE WHEN use_current THEN target.revision ELSE source.revision END, target.epoch, source.envelope, target.ordered));
END $$;
COMMENT ON FUNCTION webhooks.replay IS 'Sends a finished delivery''s event again, and returns the id of the new, or the already pending, replay.';

-- What retry_now and cancel act on: an endpoint's key, and the one delivery if one was named.
CREATE FUNCTION webhooks_internal.find_pending(account text, delivery_id text, endpoint text, OUT key integer, OUT ids text[])
LANGUAGE plpgsql AS $$
BEGIN
  IF num_nonnulls(delivery_id, endpoint) <> 1 THEN
    PERFORM webhooks_internal.fail(CASE WHEN endpoint IS NULL THEN '22004' ELSE '22023' END, 'delivery_id',
      'give exactly one of delivery_id and endpoint', hint => 'For all of an endpoint''s pending deliveries, pass endpoint => its id.');
  ELSIF delivery_id IS NULL THEN
    key := (webhooks_internal.find_endpoint(account, endpoint)).key;
  ELSE
    SELECT d.endpoint, ARRAY[d.id] INTO key, ids FROM webhooks_internal.find_delivery(account, delivery_id) d;
  END IF;
END $$;

CREATE FUNCTION webhooks.retry_now(delivery_id text DEFAULT NULL, endpoint text DEFAULT NULL, account text DEFAULT 'default')
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
DECLARE
  key integer;
  ids text[];
  pending bigint;
BEGIN
  SELECT * INTO key, ids FROM webhooks_internal.find_pending(account, delivery_id, endpoint);
  -- Planning folds each CASE, which leaves only one index that fits.
  SELECT count(*) INTO pending FROM webhooks_internal.queue q WHERE CASE WHEN ids IS NULL THEN q.endpoint = key ELSE q.id = ANY (ids) END;
  -- The clock gives the rows distinct times, and the worker reads rows with equal times all at once.
  UPDATE webhooks_internal.queue q SET due_at = clock_timestamp()
  WHERE CASE WHEN ids IS NULL THEN q.endpoint = key ELSE q.id = ANY (ids) END AND q.due_at > greatest(q.created_at, now());
  PERFORM webhooks_internal.endpoint_changed(key);
  RETURN pending;
END $$;
COMMENT ON FUNCTION webhooks.retry_now IS 'Makes one pending delivery, or all of an endpoint''s, due now, and returns how many.';

CREATE FUNCTION webhooks.cancel(delivery_id text DEFAULT NULL, endpoint text DEFAULT NULL, account text DEFAULT 'default')
RETURNS bigint LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
  SELECT webhooks_internal.end_pending(key, 'stopped: The delivery was cancelled.', ids)
  FROM webhooks_internal.find_pending(account, delivery_id, endpoint)
$$;
COMMENT ON FUNCTION webhooks.cancel IS 'Ends one pending delivery, or all of an endpoint''s, as failed, and returns how many.';

CREATE FUNCTION webhooks.recover(endpoint text, since timestamptz, until timestamptz DEFAULT 'infinity',
  include_missed boolean DEFAULT true, dry_run boolean DEFAULT false, account text DEFAULT 'default')
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_variable
DECLARE
  -- The lock makes a second caller wait, and then find nothing left to queue.
  target webhooks_internal.endpoint_status :=
    webhooks_internal.find_endpoint(account, endpoint, for_update => NOT webhooks_internal.require(dry_run, 'dry_run'));
  profile webhooks_internal.profile := webhooks_internal.find_profile(target.profile, 'endpoint');
  patterns text[] := ARRAY(SELECT webhooks_internal.fold(unnest(target.events)));
  -- Before this, an event with no delivery may have had a success that retention has removed.
  missed_since timestamptz := greatest(target.created_at, clock_timestamp() - profile.keep_success);
  ids text[];
  queued bigint;
BEGIN
  PERFORM webhooks_internal.require(include_missed, 'include_missed'), webhooks_internal.check_rule('until',
    webhooks_internal.require(since, 'since') <= webhooks_internal.require(until, 'until'), 'It must not be earlier than since.');
  IF NOT dry_run THEN
    PERFORM webhooks_internal.require_active(target, 'endpoint');
  END IF;
  ids := ARRAY(
    SELECT v.id FROM webhooks_internal.event v
    WHERE v.id >= webhooks_internal.first_id('evt_', since) AND v.id < webhooks_internal.first_id('evt_', until) AND v.account = account
      AND coalesce(
        -- OFFSET keeps the lookup on the event's index, however many deliveries the endpoint has.
        (SELECT bool_and(d.state IN ('failed', 'dead'))
          FROM (SELECT * FROM webhooks_internal.delivery d WHERE d.event_id = v.id OFFSET 0) d WHERE d.endpoint = target.key),
        include_missed AND v.created_at >= missed_since AND webhooks_internal.matching_patterns(v.type) && patterns
          AND webhooks_internal.filter_accepts(target.filter, v.labels)
          AND (starts_with(v.type, 'webhook.') AND v.subject = 'endpoint:' || target.id) IS NOT TRUE));
  IF dry_run THEN
    RETURN cardinality(ids);
  END IF;
  SELECT count(webhooks_internal.enqueue(v.id, v.subject, v.size, NULL, target.key, target.revision, target.epoch, profile.envelope, target.ordered))
  INTO queued
  FROM (SELECT v.id, v.subject, octet_length(v.data) AS size FROM webhooks_internal.event v WHERE v.id = ANY (ids) ORDER BY v.id FOR KEY SHARE) v;
  RETURN queued;
END $$;
COMMENT ON FUNCTION webhooks.recover IS
  'Queues again, to the present URL and headers, the events in a time range that an endpoint did not get, and returns how many.';

-- A queue grows from nothing to millions of rows between two runs of ANALYZE, and sessions keep
-- their plans meanwhile. Only index lookups are right at every size.
DO $$
DECLARE
  name text;
BEGIN
  FOREACH name IN ARRAY '{history,replay,retry_now,cancel,recover}'::text[] LOOP
    EXECUTE format('ALTER FUNCTION webhooks.%I SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off '
      'SET enable_mergejoin = off SET enable_material = off SET enable_sort = off SET enable_incremental_sort = off SET jit = off', name);
  END LOOP;
END $$;
