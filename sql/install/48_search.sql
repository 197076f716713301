
-- The keys of one endpoint, or of all that an account has or had.
CREATE FUNCTION webhooks_internal.find_endpoints(account text, endpoint text, most integer DEFAULT NULL) RETURNS integer[]
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
BEGIN
  IF endpoint IS NOT NULL THEN
    RETURN ARRAY[(webhooks_internal.find_endpoint(account, endpoint)).key];
  END IF;
  PERFORM webhooks_internal.check_account(account);
  RETURN ARRAY(
    SELECT e.key FROM webhooks_internal.visible_endpoint e WHERE e.account = account AND e.deleted_at IS NULL
    UNION ALL
    SELECT e.key FROM webhooks_internal.visible_endpoint e WHERE e.account = account AND e.deleted_at IS NOT NULL
    LIMIT most);
END $$;

-- As newest_deliveries, but for all endpoints and in the order of the ids, which is quicker for an account that has thousands.
CREATE FUNCTION webhooks_internal.newest_of_all(states text[], since timestamptz, below text, most integer)
RETURNS text[] LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
  lowest text := webhooks_internal.first_id('dlv_', since);
BEGIN
  RETURN ARRAY(
    (SELECT q.id FROM webhooks_internal.queue q WHERE 'pending' = ANY (states) AND q.id >= lowest AND q.id < below ORDER BY q.id DESC LIMIT most)
    UNION ALL
    (SELECT h.id FROM webhooks_internal.history h WHERE 'success' = ANY (states) AND h.id >= lowest AND h.id < below ORDER BY h.id DESC LIMIT most)
    UNION ALL
    SELECT h.id FROM unnest(states) wanted, LATERAL (
      SELECT h.id FROM webhooks_internal.history h
      WHERE h.state = wanted AND h.state <> 'success' AND h.created_at BETWEEN since AND webhooks_internal.id_time(below) AND h.id || '' < below
      ORDER BY h.created_at DESC FETCH FIRST (most) ROWS WITH TIES) h
    WHERE 'success' <> ALL (states)
    ORDER BY 1 DESC LIMIT most);
END $$;

-- A subject's deliveries go by their events, so their place is the event's time and the delivery's id.
-- An event with no delivery has a place too, which lets a page end there.
CREATE FUNCTION webhooks_internal.places_of_subject(account text, subject text, until timestamptz, below text, most integer)
RETURNS text[] LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
BEGIN
  until := least(until, webhooks_internal.id_time(split_part(below, '.', 1)));
  RETURN ARRAY(
    SELECT p.place FROM (
      SELECT v.id, v.created_at FROM webhooks_internal.event v
      WHERE v.subject = subject AND v.account = account AND v.created_at <= until ORDER BY v.created_at DESC FETCH FIRST (most + 1) ROWS WITH TIES
    ) v
    LEFT JOIN LATERAL (SELECT d.id FROM webhooks_internal.delivery d WHERE d.event_id = v.id OFFSET 0) d ON true,
    LATERAL (SELECT (webhooks_internal.first_id('at_', v.created_at) || '.' || coalesce(d.id, '')) COLLATE "C") AS p (place)
    WHERE below IS NULL OR p.place < below ORDER BY p.place DESC LIMIT most);
END $$;

-- The roundest cursor that is above one place and not above the other. It names neither, as they may be hidden from the caller.
CREATE FUNCTION webhooks_internal.cursor_between(higher text, lower text) RETURNS text
LANGUAGE sql IMMUTABLE RETURN (
  SELECT rpad(left(higher, n), greatest(n, length(id)), '0') || CASE WHEN n <= length(id) AND id <> higher THEN '.' ELSE '' END
  FROM generate_series(1, length(higher)) n, split_part(higher, '.', 1) id WHERE left(higher, n) <> left(lower, n) ORDER BY n LIMIT 1);

-- Gives search its type.
CREATE VIEW webhooks_internal.found_delivery AS SELECT d.*, NULL::text AS next FROM webhooks.deliveries d;

CREATE FUNCTION webhooks.search(account text DEFAULT 'default', endpoint text DEFAULT NULL, type text DEFAULT NULL, state text DEFAULT NULL,
  mode text DEFAULT 'all', subject text DEFAULT NULL, email text DEFAULT NULL, since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL,
  before text DEFAULT NULL, max_rows integer DEFAULT 50, id text DEFAULT NULL)
RETURNS SETOF webhooks_internal.found_delivery LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
  most_merged CONSTANT integer := 1000;
  most_examined CONSTANT integer := 1000;
  keys integer[] := webhooks_internal.find_endpoints(account, endpoint, most_merged + 1);
  pattern text := webhooks_internal.type_pattern(type);
  by_subject boolean := subject IS NOT NULL AND id IS NULL;
  wanted record := webhooks_internal.find_classes(state, mode);
  -- A place is what a delivery is sorted by, and a cursor is the last place that a page has dealt with.
  places text[];
  step integer;
  examined integer := 0;
  found_places text[] := '{}';
  next text;
  nothing webhooks_internal.found_delivery;
BEGIN
  SELECT webhooks_internal.keyword(before), webhooks_internal.keyword(id), webhooks_internal.fold(webhooks_internal.trimmed(email)),
    greatest(since, 'epoch'), least(until, '3000-01-01') INTO next, id, email, since, until;
  PERFORM webhooks_internal.check_page_size(max_rows),
    webhooks_internal.check_rule('before', next ~ CASE WHEN by_subject THEN '^at_[0-9a-v]+[.][0-9a-z_]*$' ELSE '^dlv_[0-9a-v]+$' END
      AND (next IS NULL OR webhooks_internal.id_time(split_part(next, '.', 1)) IS NOT NULL), 'It must be the "next" of a search with the same filters.');

  -- One place more than a page tells whether there is another. If filters leave the page short, a long step follows.
  step := max_rows + 1;
  LOOP
    next := CASE WHEN by_subject THEN next ELSE least(next COLLATE "C", webhooks_internal.first_id('dlv_', until)) END;
    places := CASE
      WHEN id IS NOT NULL THEN ARRAY(
        SELECT d.id FROM (
          SELECT d.id FROM webhooks_internal.delivery d WHERE d.id = id
          UNION ALL SELECT d.id FROM webhooks_internal.delivery d WHERE d.event_id = id OFFSET 0
        ) d WHERE d.id < next ORDER BY d.id DESC LIMIT step)
      WHEN by_subject THEN webhooks_internal.places_of_subject(account, subject, until, next, step)
      WHEN cardinality(keys) > most_merged THEN webhooks_internal.newest_of_all(wanted.states, since, next, step)
      ELSE webhooks_internal.newest_deliveries(keys, wanted.ranks, since, next, step)
    END;
    found_places := found_places || ARRAY(
      SELECT p.place FROM unnest(places) AS p (place), LATERAL (
        SELECT FROM webhooks_internal.delivery d WHERE d.id = split_part(p.place, '.', -1)
          AND (d.state || '') = ANY (wanted.states) AND d.livemode = ANY (wanted.livemodes)
          AND d.created_at + interval '0' >= since AND d.created_at + interval '0' < until
          AND CASE WHEN cardinality(keys) > most_merged
            THEN (SELECT e.account = account FROM webhooks_internal.visible_endpoint e WHERE e.key = d.endpoint)
            ELSE d.endpoint = ANY (keys) END
          AND (num_nonnulls(pattern, subject, email) = 0 OR (
            SELECT (pattern IS NULL OR pattern = ANY (webhooks_internal.matching_patterns(v.type))) AND (subject IS NULL OR v.subject = subject)
              AND (email IS NULL OR webhooks_internal.fold(webhooks_internal.subscriber_email(v.data)) = email)
            FROM webhooks_internal.event v WHERE v.id = d.event_id))
        LIMIT 1) d
      LIMIT max_rows + 1 - cardinality(found_places));
    examined := examined + step;
    next := CASE WHEN cardinality(found_places) > max_rows THEN found_places[max_rows] ELSE places[step] END;
    EXIT WHEN next IS NULL OR cardinality(found_places) > max_rows OR examined > most_examined;
    step := most_examined;
  END LOOP;
  IF next IS NOT NULL AND next <> ALL (found_places) THEN
    next := webhooks_internal.cursor_between(places[step - 1], next);
  END IF;

  RETURN QUERY SELECT d.*, next FROM unnest(found_places[:max_rows]) AS p (place),
    LATERAL (SELECT * FROM webhooks.deliveries d WHERE d.id = split_part(p.place, '.', -1) LIMIT 1) d;
  IF NOT FOUND AND next IS NOT NULL THEN
    nothing.next := next;
    RETURN NEXT nothing;
  END IF;
END $$;
COMMENT ON FUNCTION webhooks.search IS 'An account''s deliveries, newest first, and the cursor to go on from.';
