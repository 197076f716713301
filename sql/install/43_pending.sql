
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
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  key integer;
  ids text[];
  batch text[];
  pending bigint := 0;
BEGIN
  SELECT * INTO key, ids FROM webhooks_internal.find_pending(account, delivery_id, endpoint);
  FOR batch IN
    SELECT * FROM webhooks_internal.pending_ids(ARRAY[key]) WHERE ids IS NULL
    UNION ALL
    SELECT ARRAY[q.id] FROM webhooks_internal.queue q WHERE q.id = ids[1]
  LOOP
    pending := pending + cardinality(batch);
    -- The clock gives the rows distinct times, and the worker reads rows with equal times all at once.
    UPDATE webhooks_internal.queue q SET due_at = clock_timestamp() WHERE q.id = ANY (batch) AND q.due_at > greatest(q.created_at, now());
  END LOOP;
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
