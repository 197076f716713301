
-- Retention works in steps that each take an index range forward from a position, and skips
-- locked rows, so it never rescans what it has removed and never waits for anyone.

CREATE FUNCTION webhooks_internal.keep_events() RETURNS interval
LANGUAGE sql STABLE RETURN make_interval(secs => webhooks_internal.keep_events_seconds());

CREATE FUNCTION webhooks_internal.oldest_kept_event(older_than interval) RETURNS text
LANGUAGE sql RETURN webhooks_internal.first_id('evt_', clock_timestamp() - coalesce(older_than, webhooks_internal.keep_events()));

-- Removes those of the events that no delivery needs. A relayed one may be newer than its id says.
CREATE FUNCTION webhooks_internal.expire_events(ids text[], older_than interval) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
  cutoff timestamptz := clock_timestamp() - coalesce(older_than, webhooks_internal.keep_events());
BEGIN
  -- Whoever queues an old event locks it first. So once we hold the lock, a new snapshot shows every delivery.
  ids := ARRAY(SELECT v.id FROM webhooks_internal.event v
    WHERE v.id = ANY (ids) AND (v.created_at < cutoff OR starts_with(v.id, 'evt_test_')) AND v.is_scheduled IS NULL FOR UPDATE SKIP LOCKED);
  ids := ARRAY(SELECT v.id FROM unnest(ids) v (id) WHERE (SELECT true FROM webhooks_internal.delivery d WHERE d.event_id = v.id LIMIT 1) IS NULL);
  PERFORM webhooks_internal.delete_events(ids);
  RETURN cardinality(ids);
END $$;

-- Leaves what recover needs in order not to send these deliveries' events again, now that they are removed.
CREATE FUNCTION webhooks_internal.remember_successes(endpoints integer[], event_ids text[], times timestamptz[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  newest record;
BEGIN
  UPDATE webhooks_internal.history h SET superseded = true WHERE h.id = ANY (ARRAY(
    SELECT earlier.id FROM (SELECT unnest(endpoints), unnest(event_ids), unnest(times)) AS gone (endpoint, event_id, at),
      -- IS TRUE keeps the lookup on the event's index.
      LATERAL (SELECT h.id FROM webhooks_internal.history h
        WHERE h.event_id = gone.event_id AND (h.endpoint = gone.endpoint AND h.state <> 'success') IS TRUE FOR UPDATE SKIP LOCKED) earlier
    -- A delivery that was made with its event has no earlier one.
    WHERE gone.at <> webhooks_internal.id_time(gone.event_id)));
  FOR newest IN
    SELECT gone.endpoint, max(gone.at) AS at FROM (SELECT unnest(endpoints), unnest(times)) AS gone (endpoint, at) GROUP BY gone.endpoint
  LOOP
    INSERT INTO webhooks_internal.expired_success VALUES (newest.endpoint, newest.at) ON CONFLICT DO NOTHING;
    DELETE FROM webhooks_internal.expired_success WHERE ctid = ANY (ARRAY(
      SELECT s.ctid FROM webhooks_internal.expired_success s
      WHERE s.endpoint = newest.endpoint AND s.queued_at < newest.at ORDER BY s.queued_at DESC LIMIT 1 FOR UPDATE SKIP LOCKED));
  END LOOP;
END $$;

-- Removes those of the rows that nobody has locked. If history has been partitioned, a ctid is unique only in its part.
CREATE FUNCTION webhooks_internal.remove_history(part oid, rows tid[], older_than interval, OUT removed integer)
LANGUAGE plpgsql AS $$
DECLARE
  events_below text := webhooks_internal.oldest_kept_event(older_than);
  expired record;
BEGIN
  rows := ARRAY(SELECT h.ctid FROM webhooks_internal.history h WHERE h.ctid = ANY (rows) AND h.tableoid = part FOR UPDATE SKIP LOCKED);
  removed := cardinality(rows);
  IF removed > 0 THEN
    WITH gone AS (
      DELETE FROM webhooks_internal.history h WHERE h.ctid = ANY (rows) AND h.tableoid = part
      RETURNING h.id, h.event_id, h.endpoint, h.created_at, h.livemode, h.attempts, h.attempted_at, h.livemode AND h.state = 'success' AS succeeded
    )
    SELECT array_agg(gone.event_id) FILTER (WHERE gone.event_id < events_below OR NOT gone.livemode) AS old_events,
      array_agg(gone.id) FILTER (WHERE gone.attempts > 1 OR gone.attempted_at IS NULL) AS attempted,
      array_agg(gone.endpoint) FILTER (WHERE gone.succeeded) AS endpoints,
      array_agg(gone.event_id) FILTER (WHERE gone.succeeded) AS events,
      array_agg(gone.created_at) FILTER (WHERE gone.succeeded) AS queued_at
    INTO expired FROM gone;
    DELETE FROM webhooks_internal.attempt a WHERE a.delivery_id = ANY (expired.attempted);
    PERFORM webhooks_internal.remember_successes(expired.endpoints, expired.events, expired.queued_at),
      webhooks_internal.expire_events(expired.old_events, older_than);
  END IF;
END $$;

-- Looks at up to max_rows old deliveries, in the ranges of history_by_endpoint from "place" up to an endpoint, and
-- removes those that also finished long enough ago. The place that it returns is null once the ranges are done.
CREATE FUNCTION webhooks_internal.expire_deliveries(INOUT place webhooks_internal.retention_place, until_endpoint integer,
  older_than interval, max_rows integer, OUT removed integer)
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
  started timestamptz := clock_timestamp();
  range record;
  batch record;
  seen integer := 0;
  rows tid[] := '{}';
  parts oid[] := '{}';
BEGIN
  -- Only the ranges that hold something old enough.
  FOR range IN
    SELECT r.*, oldest.created_at AS oldest FROM (
      SELECT e.key, c.rank, c.state, c.livemode, started - coalesce(older_than,
        CASE WHEN NOT c.livemode THEN p.keep_test WHEN c.state = 'success' THEN p.keep_success ELSE p.keep_failed END) AS cutoff
      FROM webhooks_internal.endpoint e
      JOIN webhooks_internal.profile p ON p.name = e.profile
      JOIN webhooks_internal.history_class c ON (e.key, c.rank) >= (place.endpoint, place.rank)
      WHERE e.key >= place.endpoint AND e.key < until_endpoint
    ) r, LATERAL (
      SELECT h.created_at FROM webhooks_internal.history h
      WHERE h.endpoint = r.key AND h.state = r.state AND h.livemode = r.livemode AND h.created_at < r.cutoff
        AND h.created_at > CASE WHEN (r.key, r.rank) = (place.endpoint, place.rank) THEN place.after ELSE '-infinity' END
      ORDER BY h.created_at LIMIT 1
    ) oldest
    ORDER BY r.key, r.rank
  LOOP
    SELECT array_agg(h.ctid) FILTER (WHERE h.finished_at < range.cutoff) AS rows,
      array_agg(h.tableoid) FILTER (WHERE h.finished_at < range.cutoff) AS parts, count(*), max(h.created_at) AS last INTO batch FROM (
      SELECT h.ctid, h.tableoid, h.created_at, h.finished_at FROM webhooks_internal.history h
      WHERE h.endpoint = range.key AND h.state = range.state AND h.livemode = range.livemode
        AND h.created_at >= range.oldest AND h.created_at < range.cutoff
      ORDER BY h.created_at LIMIT max_rows - seen) h;
    rows := rows || batch.rows;
    parts := parts || batch.parts;
    seen := seen + batch.count;
    EXIT WHEN seen = max_rows;
  END LOOP;
  IF seen = max_rows THEN
    place := (range.key, range.rank, batch.last);
  ELSE
    place := NULL;
  END IF;
  SELECT coalesce(sum(webhooks_internal.remove_history(p.part, p.rows, older_than)), 0) INTO removed FROM (
    SELECT r.part, array_agg(r.row) AS rows FROM (SELECT unnest(parts), unnest(rows)) AS r (part, row) GROUP BY r.part) p;
END $$;

-- A deleted endpoint's URLs and templates, which may hold tokens, go once its deliveries have expired on every shard.
CREATE FUNCTION webhooks_internal.expire_urls(from_endpoint integer, until_endpoint integer, older_than interval) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  ids integer[];
BEGIN
  IF webhooks_internal.copied_by('webhooks_internal.revision') IS NULL THEN
    ids := ARRAY(
      SELECT r.id FROM webhooks_internal.endpoint e
      JOIN webhooks_internal.profile p ON p.name = e.profile
      JOIN webhooks_internal.revision r ON r.endpoint = e.key
      WHERE e.key >= from_endpoint AND e.key < until_endpoint
        AND e.deleted_at < clock_timestamp() - coalesce(older_than, greatest(p.keep_success, p.keep_failed, p.keep_test))
      FOR UPDATE OF r SKIP LOCKED);
    DELETE FROM webhooks_internal.revision r WHERE r.id = ANY (ids);
  END IF;
END $$;

-- One step through the endpoints, a hundred at a time. The place is null before the first step and after the last.
CREATE FUNCTION webhooks_internal.step_through_endpoints(INOUT place webhooks_internal.retention_place, older_than interval, max_rows integer,
  OUT removed integer)
LANGUAGE plpgsql AS $$
DECLARE
  start webhooks_internal.retention_place := coalesce(place, (0, 0, '-infinity')::webhooks_internal.retention_place);
  next_endpoint integer := (SELECT e.key FROM webhooks_internal.endpoint e WHERE e.key >= start.endpoint ORDER BY e.key OFFSET 100 LIMIT 1);
  until_endpoint integer := coalesce(next_endpoint, 2147483647);
  step record := webhooks_internal.expire_deliveries(start, until_endpoint, older_than, max_rows);
BEGIN
  place := step.place;
  removed := step.removed;
  PERFORM webhooks_internal.expire_activity(start.endpoint, coalesce(place.endpoint, until_endpoint));
  PERFORM webhooks_internal.expire_urls(start.endpoint, coalesce(place.endpoint, until_endpoint), older_than);
  IF place IS NULL AND next_endpoint IS NOT NULL THEN
    place := (next_endpoint, 0, '-infinity');
  END IF;
END $$;

-- One step through the old events, onward from an id. One that a delivery still needs goes later, with that delivery.
CREATE FUNCTION webhooks_internal.step_through_events(INOUT after text, older_than interval, max_rows integer, OUT removed integer, OUT is_done boolean)
LANGUAGE plpgsql AS $$
DECLARE
  below text := webhooks_internal.oldest_kept_event(older_than);
  ids text[] := ARRAY(SELECT v.id FROM webhooks_internal.event v WHERE v.id > after AND v.id < below ORDER BY v.id LIMIT max_rows);
BEGIN
  -- Those that are plainly needed are not even locked, since that is a write.
  removed := webhooks_internal.expire_events(ARRAY(SELECT id FROM unnest(ids) id
    WHERE (SELECT true FROM webhooks_internal.delivery d WHERE d.event_id = id.id LIMIT 1) IS NULL), older_than);
  -- A longer keep_events takes the place back.
  after := coalesce(ids[cardinality(ids)], least(after COLLATE "C", below));
  is_done := cardinality(ids) < max_rows;
END $$;

CREATE FUNCTION webhooks_internal.expire_notifications(older_than interval) RETURNS void
LANGUAGE sql AS $$
  DELETE FROM webhooks_internal.notification WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM webhooks_internal.notification WHERE created_at < now() - coalesce(older_than, '90 days') LIMIT 10000 FOR UPDATE SKIP LOCKED))
$$;
