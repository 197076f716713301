
-- The index ranges that hold an endpoint's deliveries in the order of their times.
CREATE VIEW webhooks_internal.delivery_class (rank, state, livemode) AS
TABLE webhooks_internal.history_class UNION ALL VALUES (-1, 'pending', true), (-2, 'pending', true);

-- The ranges that a state and a mode ask for, and what their deliveries have. A null asks for all.
CREATE FUNCTION webhooks_internal.find_classes(state text, mode text, OUT ranks integer[], OUT states text[], OUT livemodes boolean[])
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
BEGIN
  mode := coalesce(webhooks_internal.choice(mode, 'mode', 'all', 'production', 'test'), 'all');
  state := coalesce(webhooks_internal.choice(state, 'state', 'all', 'pending', 'success', 'failed', 'dead', 'unsuccessful'), 'all');
  SELECT array_agg(c.rank), array_agg(DISTINCT c.state), array_agg(DISTINCT c.livemode) INTO ranks, states, livemodes
  FROM webhooks_internal.delivery_class c
  WHERE (state IN ('all', c.state) OR (state = 'unsuccessful' AND c.state IN ('failed', 'dead'))) AND (mode = 'all' OR c.livemode = (mode = 'production'));
END $$;

-- The newest deliveries of one range, with both bounds included. It is inlined, and reads no table unless the id is used.
CREATE FUNCTION webhooks_internal.newest_in_range(key integer, class webhooks_internal.delivery_class, since timestamptz, until timestamptz, most integer)
RETURNS TABLE (created_at timestamptz, id text) LANGUAGE sql STABLE AS $$
  (SELECT h.created_at, h.id FROM webhooks_internal.history h
    WHERE class.rank > 0 AND h.endpoint = key AND h.state = class.state AND h.livemode = class.livemode AND h.created_at BETWEEN since AND until
    ORDER BY h.created_at DESC LIMIT most)
  UNION ALL
  -- A first attempt is due when it is made, so the time of a new id leaves out the retries that are still to come.
  (SELECT q.due_at, q.id FROM webhooks_internal.queue q
    WHERE class.rank = -1 AND q.endpoint = key AND q.attempts = 0
      AND q.due_at BETWEEN since AND least(until, (SELECT webhooks_internal.id_time(webhooks_internal.new_id('dlv_'))))
    ORDER BY q.due_at DESC LIMIT most)
  UNION ALL
  (SELECT q.created_at, q.id FROM webhooks_internal.queue q
    WHERE class.rank = -2 AND q.endpoint = key AND q.attempts > 0 AND q.created_at BETWEEN since AND until ORDER BY q.created_at DESC LIMIT most)
$$;

-- The ids of the endpoints' newest deliveries in some classes, from "since" on and below an id.
CREATE FUNCTION webhooks_internal.newest_deliveries(keys integer[], ranks integer[], since timestamptz, below text, most integer)
RETURNS text[] LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
  until timestamptz := webhooks_internal.id_time(below);
  -- An event's deliveries share its time, so each range may hold one of that very time which is not below the id.
  earlier timestamptz := until - interval '1 microsecond';
  depth integer := 1;
  busy record;
BEGIN
  -- Only the ranges with the newest heads can have a part in the result, and only back to the last of those heads.
  SELECT array_agg(heads.key) AS keys, array_agg(heads.rank) AS ranks, count(*) AS found, min(heads.created_at) AS oldest, 1::bigint AS deepest
  INTO busy FROM (
    SELECT key.key, c.rank, head.created_at
    FROM webhooks_internal.delivery_class c, unnest(keys) key, webhooks_internal.newest_in_range(key.key, c, since, earlier, 1) head
    WHERE c.rank = ANY (ranks) ORDER BY head.created_at DESC LIMIT most) heads;
  -- Each round reads those deeper and less far back, so it reads a few times the result, and not the result for each range.
  LOOP
    since := CASE WHEN busy.found = most THEN busy.oldest ELSE since END;
    EXIT WHEN (busy.deepest = depth AND depth < most) IS NOT TRUE;
    depth := least(depth * 4, most);
    SELECT array_agg(r.key) AS keys, array_agg(r.rank) AS ranks, sum(r.found)::bigint AS found, min(r.oldest) AS oldest, max(r.found) AS deepest
    INTO busy FROM (
      SELECT newest.key, newest.rank, count(*) AS found, min(newest.created_at) AS oldest FROM (
        SELECT b.key, b.rank, d.created_at
        FROM unnest(busy.keys, busy.ranks) AS b (key, rank) JOIN webhooks_internal.delivery_class c ON c.rank = b.rank,
          webhooks_internal.newest_in_range(b.key, c, since, earlier, depth) d
        ORDER BY d.created_at DESC LIMIT most) newest
      GROUP BY 1, 2) r;
  END LOOP;
  RETURN ARRAY(
    SELECT d.id FROM webhooks_internal.delivery_class c, unnest(keys) key, webhooks_internal.newest_in_range(key.key, c, since, until, most + 1) d
    WHERE c.rank = ANY (ranks) AND d.id COLLATE "C" < below ORDER BY d.id COLLATE "C" DESC LIMIT most);
END $$;

CREATE FUNCTION webhooks.history(endpoint text, mode text DEFAULT 'all', state text DEFAULT NULL, max_rows integer DEFAULT 50,
  before text DEFAULT NULL, account text DEFAULT 'default')
RETURNS SETOF webhooks.deliveries LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
  key integer := (webhooks_internal.find_endpoint(account, endpoint)).key;
  ranks integer[] := (webhooks_internal.find_classes(state, webhooks_internal.require(mode, 'mode'))).ranks;
  ids text[];
BEGIN
  before := coalesce(webhooks_internal.keyword(before), webhooks_internal.first_id('dlv_', '3000-01-01'));
  PERFORM webhooks_internal.check_rule('max_rows', webhooks_internal.require(max_rows, 'max_rows') BETWEEN 1 AND 100000, 'It must be between 1 and 100000.'),
    webhooks_internal.check_rule('before', starts_with(before, 'dlv_') AND webhooks_internal.id_time(before) IS NOT NULL, 'It must be a delivery id.');
  ids := webhooks_internal.newest_deliveries(ARRAY[key], ranks, 'epoch', before, max_rows);
  RETURN QUERY SELECT d.* FROM unnest(ids) id, LATERAL (SELECT * FROM webhooks.deliveries d WHERE d.id = id.id LIMIT 1) d;
END $$;
COMMENT ON FUNCTION webhooks.history IS 'An endpoint''s deliveries, newest first.';
