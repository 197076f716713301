
CREATE FUNCTION webhooks.delete_account(account text)
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
  -- An endpoint's row stays, emptied, to end what an open transaction queues for it. Shards find it by this digest.
  digest text := 'deleted ' || encode(sha256(convert_to(webhooks_internal.check_account(account), 'UTF8')), 'hex');
  keeps_configuration boolean := webhooks_internal.copied_by('webhooks_internal.endpoint') IS NULL;
  keys integer[] := ARRAY(
    SELECT e.key FROM webhooks_internal.endpoint e WHERE e.account = account AND e.deleted_at IS NULL
    UNION ALL
    SELECT e.key FROM webhooks_internal.endpoint e WHERE e.account IN (account, digest) AND e.deleted_at IS NOT NULL);
  event_count bigint;
  scheduled text[];
  attempted text[];
BEGIN
  PERFORM webhooks_internal.withdraw(account, NULL);
  PERFORM webhooks_internal.erase_waiting(account, NULL);
  PERFORM FROM webhooks_internal.endpoint e WHERE e.key = ANY (keys) ORDER BY e.key FOR UPDATE;
  -- Each statement waits for whoever is moving a row on, and the next sees where it went.
  IF account = 'default' THEN
    WITH gone AS (DELETE FROM webhooks_internal.event v WHERE v.id > '' AND v.account = account RETURNING v.id, v.is_scheduled)
    SELECT count(*), array_agg(gone.id) FILTER (WHERE gone.is_scheduled) INTO event_count, scheduled FROM gone;
  ELSE
    WITH gone AS (DELETE FROM webhooks_internal.event v WHERE v.account = account AND v.account <> 'default' RETURNING v.id, v.is_scheduled)
    SELECT count(*), array_agg(gone.id) FILTER (WHERE gone.is_scheduled) INTO event_count, scheduled FROM gone;
  END IF;
  -- One pass through the account's bucket. IS TRUE has the ids hashed, and not joined.
  DELETE FROM webhooks_internal.scheduled s WHERE scheduled IS NOT NULL AND s.bucket = webhooks_internal.schedule_bucket(account)
    AND (s.event_id IN (SELECT unnest(scheduled))) IS TRUE;
  PERFORM webhooks_internal.delete_pending(batch) FROM webhooks_internal.pending_ids(keys) batch;
  WITH gone AS (DELETE FROM webhooks_internal.history h WHERE h.endpoint = ANY (keys) RETURNING h.id, h.attempts, h.attempted_at)
  SELECT array_agg(gone.id) INTO attempted FROM gone WHERE gone.attempts > num_nonnulls(gone.attempted_at);
  DELETE FROM webhooks_internal.attempt a WHERE a.delivery_id = ANY (attempted);
  DELETE FROM webhooks_internal.endpoint_state s WHERE s.endpoint = ANY (keys);
  DELETE FROM webhooks_internal.activity a WHERE a.endpoint = ANY (keys);
  DELETE FROM webhooks_internal.notification n WHERE n.endpoint = ANY (keys);
  DELETE FROM webhooks_internal.expired_success s WHERE s.endpoint = ANY (keys);
  IF keeps_configuration THEN
    PERFORM webhooks.delete_endpoint(e.id, account) FROM webhooks_internal.endpoint e WHERE e.key = ANY (keys) AND e.deleted_at IS NULL;
    DELETE FROM webhooks_internal.revision r WHERE r.endpoint = ANY (keys);
    DELETE FROM webhooks_internal.secret s WHERE s.account = account;
    DELETE FROM webhooks_internal.token t WHERE t.account = account;
    DELETE FROM webhooks_internal.tenancy t WHERE t.account = account;
    UPDATE webhooks_internal.endpoint e SET account = digest, id = '' WHERE e.key = ANY (keys) AND e.id <> '';
  END IF;
  -- Last, since an emit that repeats one of these keys waits for this transaction.
  DELETE FROM webhooks_internal.idempotency i WHERE i.account = account;
  RETURN event_count;
END $$;
COMMENT ON FUNCTION webhooks.delete_account IS 'Removes everything that is stored for an account, and returns the number of events.';
