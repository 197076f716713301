
-- Removes locked events with their idempotency keys. Their deliveries are the caller's business.
CREATE FUNCTION webhooks_internal.delete_events(places tid[]) RETURNS void
LANGUAGE sql AS $$
  WITH gone AS (DELETE FROM webhooks_internal.event e WHERE e.ctid = ANY (places) RETURNING e.account, e.idempotency_key)
  DELETE FROM webhooks_internal.idempotency i USING gone
  WHERE gone.idempotency_key IS NOT NULL AND i.account = gone.account AND i.key = gone.idempotency_key
$$;

CREATE FUNCTION webhooks.erase(subject text, account text DEFAULT 'default')
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
  event_ids text[];
  places tid[];
  delivery_ids text[];
  endpoints integer[];
BEGIN
  PERFORM webhooks_internal.require(subject, 'subject'), webhooks_internal.check_account(account);
  -- Each statement waits for whoever is moving a row on, and the next sees where it went.
  SELECT array_agg(e.id), array_agg(e.ctid) INTO event_ids, places
  FROM (SELECT e.id, e.ctid FROM webhooks_internal.event e WHERE e.subject = subject AND e.account = account FOR UPDATE) e;
  WITH gone AS (DELETE FROM webhooks_internal.queue q WHERE q.event_id = ANY (event_ids) RETURNING q.id, q.endpoint)
  SELECT array_agg(gone.id), array_agg(DISTINCT gone.endpoint) INTO delivery_ids, endpoints FROM gone;
  PERFORM webhooks_internal.endpoint_changed(key) FROM unnest(endpoints) key;
  WITH gone AS (DELETE FROM webhooks_internal.history h WHERE h.event_id = ANY (event_ids) RETURNING h.id)
  SELECT delivery_ids || array_agg(gone.id) INTO delivery_ids FROM gone;
  DELETE FROM webhooks_internal.attempt a WHERE a.delivery_id = ANY (delivery_ids);
  PERFORM webhooks_internal.delete_events(places);
  RETURN coalesce(cardinality(event_ids), 0);
END $$;
COMMENT ON FUNCTION webhooks.erase IS 'Removes every event, delivery and attempt about a subject, and returns the number of events.';
