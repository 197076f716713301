
CREATE FUNCTION webhooks.history(endpoint text, mode text DEFAULT 'all', state text DEFAULT NULL, max_rows integer DEFAULT 50,
  before text DEFAULT NULL, account text DEFAULT 'default')
RETURNS SETOF webhooks.deliveries LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
  key integer := (webhooks_internal.find_endpoint(account, endpoint)).key;
  until timestamptz := coalesce(webhooks_internal.id_time(webhooks_internal.keyword(before)), 'infinity');
  -- A first attempt is due when it is made, so this leaves out the retries that are still to come.
  due_until timestamptz := least(until, clock_timestamp());
  ids text[];
BEGIN
  mode := webhooks_internal.choice(webhooks_internal.require(mode, 'mode'), 'mode', 'all', 'production', 'test');
  state := nullif(webhooks_internal.choice(state, 'state', 'all', 'pending', 'success', 'failed', 'dead', 'unsuccessful'), 'all');
  PERFORM webhooks_internal.check_rule('max_rows', webhooks_internal.require(max_rows, 'max_rows') BETWEEN 1 AND 100000, 'It must be between 1 and 100000.'),
    webhooks_internal.check_rule('before', before IS NULL OR (starts_with(webhooks_internal.keyword(before), 'dlv_') AND isfinite(until)), 'It must be a delivery id.');
  -- The newest rows of each index range are merged, so the cost does not grow with the history.
  ids := ARRAY(
    SELECT h.id FROM webhooks_internal.history_class c, LATERAL (
      SELECT h.id FROM webhooks_internal.history h
      WHERE h.endpoint = key AND h.state = c.state AND h.livemode = c.livemode AND h.created_at < until
      ORDER BY h.created_at DESC LIMIT max_rows
    ) h
    WHERE (state IS NULL OR c.state = state OR (state = 'unsuccessful' AND c.state <> 'success'))
      AND (mode = 'all' OR c.livemode = (mode = 'production')));
  IF mode <> 'test' AND coalesce(state, 'pending') = 'pending' THEN
    ids := ids || ARRAY(
      (SELECT q.id FROM webhooks_internal.queue q
        WHERE q.endpoint = key AND q.attempts = 0 AND q.due_at < due_until ORDER BY q.due_at DESC LIMIT max_rows)
      UNION ALL
      (SELECT q.id FROM webhooks_internal.queue q
        WHERE q.endpoint = key AND q.attempts > 0 AND q.created_at < until ORDER BY q.created_at DESC LIMIT max_rows));
  END IF;
  ids := ARRAY(SELECT id FROM unnest(ids) id ORDER BY id COLLATE "C" DESC LIMIT max_rows);
  RETURN QUERY SELECT d.* FROM unnest(ids) id, LATERAL (SELECT * FROM webhooks.deliveries d WHERE d.id = id.id LIMIT 1) d;
END $$;
COMMENT ON FUNCTION webhooks.history IS 'An endpoint''s deliveries, newest first.';
