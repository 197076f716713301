
-- Retention works in steps that each take an index range forward from a position, and skips
-- locked rows, so it never rescans what it has removed and never waits for anyone.

CREATE FUNCTION webhooks_internal.keep_events() RETURNS interval
LANGUAGE sql STABLE RETURN make_interval(secs => webhooks_internal.keep_events_seconds());

-- Removes those of the events that no delivery needs.
CREATE FUNCTION webhooks_internal.expire_events(ids text[]) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
  places tid[];
BEGIN
  -- Whoever queues an old event locks it first. So once we hold the lock, a new snapshot shows every delivery.
  SELECT array_agg(v.id), array_agg(v.ctid) INTO ids, places
  FROM (SELECT v.id, v.ctid FROM webhooks_internal.event v WHERE v.id = ANY (ids) FOR UPDATE SKIP LOCKED) v;
  places := ARRAY(SELECT v.place FROM (SELECT unnest(ids), unnest(places)) AS v (id, place)
    WHERE (SELECT true FROM webhooks_internal.delivery d WHERE d.event_id = v.id LIMIT 1) IS NULL);
  PERFORM webhooks_internal.delete_events(places);
  RETURN cardinality(places);
END $$;

-- Takes finished deliveries onward from (endpoint, rank, after). endpoint is null once there are no more.
CREATE FUNCTION webhooks_internal.expire_deliveries(INOUT endpoint integer, INOUT rank integer, INOUT after text,
  older_than interval, max_rows integer, OUT removed integer)
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
  range record;
  places tid[] := '{}';
  found_places tid[];
  last_id text;
  ids text[];
  event_ids text[];
  events_below text := webhooks_internal.first_id('evt_', clock_timestamp() - coalesce(older_than, webhooks_internal.keep_events()));
  started timestamptz := clock_timestamp();
  resume_at integer;
BEGIN
  resume_at := (SELECT max(e.key) + 1 FROM (SELECT e.key FROM webhooks_internal.endpoint e WHERE e.key >= endpoint ORDER BY e.key LIMIT 100) e);
  -- Only the ranges that hold something old enough. With a plain "endpoint =", the primary key
  -- would give the order by id too, and the planner might walk that.
  FOR range IN
    SELECT r.*, oldest.id AS oldest_id FROM (
      SELECT e.key, c.rank, c.state, c.livemode, started - coalesce(older_than,
        CASE WHEN NOT c.livemode THEN p.keep_test WHEN c.state = 'success' THEN p.keep_success ELSE p.keep_failed END) AS cutoff
      FROM webhooks_internal.endpoint e
      JOIN webhooks_internal.profile p ON p.name = e.profile
      JOIN webhooks_internal.history_class c ON (e.key, c.rank) >= (endpoint, rank)
      WHERE e.key >= endpoint AND e.key < resume_at
    ) r, LATERAL (
      SELECT h.id FROM webhooks_internal.history h
      WHERE h.endpoint = ANY (ARRAY[r.key]) AND h.state = r.state AND h.livemode = r.livemode
        AND h.id > CASE WHEN (r.key, r.rank) = (endpoint, rank) THEN after ELSE '' END AND h.id < webhooks_internal.first_id('dlv_', r.cutoff)
      ORDER BY h.endpoint, h.id LIMIT 1
    ) oldest
    ORDER BY r.key, r.rank
  LOOP
    SELECT array_agg(h.ctid), max(h.id) INTO found_places, last_id FROM (
      SELECT h.ctid, h.id FROM webhooks_internal.history h
      WHERE h.endpoint = ANY (ARRAY[range.key]) AND h.state = range.state AND h.livemode = range.livemode
        AND h.id >= range.oldest_id AND h.id < webhooks_internal.first_id('dlv_', range.cutoff) AND h.finished_at < range.cutoff
      ORDER BY h.endpoint, h.id LIMIT max_rows - cardinality(places) FOR UPDATE SKIP LOCKED) h;
    places := places || found_places;
    IF cardinality(places) >= max_rows THEN
      SELECT range.key, range.rank, last_id INTO endpoint, rank, after;
      EXIT;
    END IF;
  END LOOP;
  IF cardinality(places) < max_rows THEN
    SELECT resume_at, 0, '' INTO endpoint, rank, after;
  END IF;
  removed := cardinality(places);
  IF removed > 0 THEN
    WITH gone AS (DELETE FROM webhooks_internal.history h WHERE h.ctid = ANY (places) RETURNING h.id, h.event_id, h.livemode, h.attempts, h.attempted_at)
    SELECT array_agg(gone.event_id) FILTER (WHERE gone.event_id < events_below OR NOT gone.livemode),
      array_agg(gone.id) FILTER (WHERE gone.attempts > 1 OR gone.attempted_at IS NULL)
    INTO event_ids, ids FROM gone;
    DELETE FROM webhooks_internal.attempt a WHERE a.delivery_id = ANY (ids);
    PERFORM webhooks_internal.expire_events(event_ids);
  END IF;
END $$;

-- Takes old events onward from an id. One that a delivery still needs goes later, with that delivery.
CREATE FUNCTION webhooks_internal.expire_loose_events(INOUT after text, older_than interval, max_rows integer, OUT removed integer, OUT is_done boolean)
LANGUAGE plpgsql AS $$
DECLARE
  below text := webhooks_internal.first_id('evt_', clock_timestamp() - coalesce(older_than, webhooks_internal.keep_events()));
  ids text[] := ARRAY(SELECT v.id FROM webhooks_internal.event v WHERE v.id > after AND v.id < below ORDER BY v.id LIMIT max_rows);
BEGIN
  -- Those that are plainly needed are not even locked, since that is a write.
  removed := webhooks_internal.expire_events(ARRAY(SELECT id FROM unnest(ids) id
    WHERE (SELECT true FROM webhooks_internal.delivery d WHERE d.event_id = id.id LIMIT 1) IS NULL));
  after := coalesce(ids[cardinality(ids)], after);
  is_done := cardinality(ids) < max_rows;
END $$;

CREATE FUNCTION webhooks_internal.expire_notifications(older_than interval) RETURNS void
LANGUAGE sql AS $$
  DELETE FROM webhooks_internal.notification WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM webhooks_internal.notification WHERE created_at < now() - coalesce(older_than, '90 days') LIMIT 10000 FOR UPDATE SKIP LOCKED))
$$;

-- One step for the worker. When it ends a pass, it gives the shortest time that anything is kept for.
CREATE FUNCTION webhooks_internal.retention_step(INOUT place jsonb, max_rows integer, OUT shortest_keep_seconds double precision)
LANGUAGE plpgsql AS $$
DECLARE
  step record;
BEGIN
  -- A copy is left as it was restored, since it may have been restored for its history.
  IF (SELECT is_copy FROM webhooks_internal.node_status) THEN
    shortest_keep_seconds := 86400;
    RETURN;
  END IF;
  IF place -> 'endpoint' IS DISTINCT FROM 'null' THEN
    SELECT * INTO step FROM webhooks_internal.expire_deliveries(coalesce((place ->> 'endpoint')::integer, 0),
      coalesce((place ->> 'rank')::integer, 0), coalesce(place ->> 'after', ''), NULL, max_rows);
    place := place || to_jsonb(step);
    RETURN;
  END IF;
  -- The place among events is kept from pass to pass, so those that deliveries need are passed over only once.
  SELECT * INTO step FROM webhooks_internal.expire_loose_events(coalesce(place ->> 'event', ''), NULL, max_rows);
  place := place || jsonb_build_object('event', step.after);
  IF step.is_done THEN
    PERFORM webhooks_internal.expire_notifications(NULL);
    place := jsonb_build_object('event', step.after);
    SELECT extract(epoch FROM least(min(least(keep_success, keep_failed, keep_test)), webhooks_internal.keep_events()))
    INTO shortest_keep_seconds FROM webhooks_internal.profile;
  END IF;
END $$;

CREATE FUNCTION webhooks.purge(older_than interval DEFAULT NULL, max_rows bigint DEFAULT NULL)
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
  step_rows CONSTANT integer := 2000;
  deliveries record;
  events record;
  removed bigint := 0;
  removed_events bigint := 0;
BEGIN
  PERFORM webhooks_internal.check_rule('older_than', older_than BETWEEN '0' AND '100 years', 'It must be between 0 and 100 years.'),
    webhooks_internal.check_rule('max_rows', max_rows >= 1, 'It must be at least 1.');
  -- expire_events relies on a new snapshot. An old one would hide a replay, which would lose its event.
  IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
    PERFORM webhooks_internal.fail('55000', NULL, 'purge needs the READ COMMITTED isolation level',
      hint => 'Call it after BEGIN ISOLATION LEVEL READ COMMITTED.');
  END IF;
  SELECT 0 AS endpoint, 0 AS rank, ''::text AS after, 0 AS removed INTO deliveries;
  WHILE deliveries.endpoint IS NOT NULL AND removed IS DISTINCT FROM max_rows LOOP
    deliveries := webhooks_internal.expire_deliveries(deliveries.endpoint, deliveries.rank, deliveries.after, older_than,
      least(step_rows, max_rows - removed)::integer);
    removed := removed + deliveries.removed;
  END LOOP;
  SELECT ''::text AS after, 0 AS removed, false AS is_done INTO events;
  WHILE NOT events.is_done AND removed IS DISTINCT FROM max_rows AND removed_events IS DISTINCT FROM max_rows LOOP
    events := webhooks_internal.expire_loose_events(events.after, older_than, least(step_rows, max_rows - removed_events)::integer);
    removed_events := removed_events + events.removed;
  END LOOP;
  PERFORM webhooks_internal.expire_notifications(older_than);
  RETURN removed;
END $$;
COMMENT ON FUNCTION webhooks.purge IS 'Runs retention now, for all accounts, and returns how many deliveries it removed.';
