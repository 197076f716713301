
-- Events that were erased or retracted while they were still in a source. Two clocks decide which those are,
-- so they are set aside and not dropped, but for those that were erased by any reading of the clocks.

-- A null stands for every account or subject.
CREATE FUNCTION webhooks_internal.withdrawal_scope(account text, subject text) RETURNS bytea
LANGUAGE sql STABLE RETURN sha256(convert_to(ARRAY[account, subject]::text, 'UTF8'));

-- Takes rows of retracted_key. An event that was sent after all keeps its key.
CREATE FUNCTION webhooks_internal.free_keys(rows tid[]) RETURNS void
LANGUAGE sql AS $$
  WITH gone AS (DELETE FROM webhooks_internal.retracted_key k WHERE k.ctid = ANY (rows) RETURNING k.*)
  DELETE FROM webhooks_internal.idempotency i USING gone
  WHERE i.account = gone.account AND i.key = gone.key AND i.event_id = gone.event_id
    AND (SELECT true FROM webhooks_internal.event v WHERE v.id = gone.event_id) IS NULL
$$;

-- Comes before the caller looks for events.
CREATE FUNCTION webhooks_internal.withdraw(account text, subject text, is_erasure boolean DEFAULT true, pattern text DEFAULT NULL,
  since timestamptz DEFAULT '-infinity', until timestamptz DEFAULT 'infinity')
RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
  scope bytea := webhooks_internal.withdrawal_scope(account, subject);
BEGIN
  -- So a batch either shows to the caller or sees this row.
  PERFORM FROM webhooks_internal.source s WHERE s.accounts IS NULL OR (account = ANY (s.accounts)) IS NOT FALSE ORDER BY s.name FOR SHARE;
  -- Any source may be given the account later, and resend what was refused for it.
  INSERT INTO webhooks_internal.withdrawal
  SELECT scope, clock_timestamp(), is_erasure, pattern, since, until WHERE EXISTS (SELECT FROM webhooks_internal.source);
  IF is_erasure THEN
    PERFORM webhooks_internal.free_keys(array_agg(k.ctid)) FROM webhooks_internal.retracted_key k
    WHERE k.account = account AND (subject IS NULL OR k.scope = scope) HAVING count(*) > 0;
  END IF;
END $$;

CREATE FUNCTION webhooks_internal.is_erased_since(account text, subject text, since timestamptz) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN EXISTS (
    SELECT FROM webhooks_internal.withdrawal w
    WHERE w.scope = ANY (ARRAY[webhooks_internal.withdrawal_scope(account, subject), webhooks_internal.withdrawal_scope(account, NULL)])
      AND w.made_at >= is_erased_since.since AND w.is_erasure);
END $$;

-- Returns whether an arriving event was withdrawn. As with a stored one, a retraction leaves it its key, and an erasure does not.
-- Nothing of the event has been checked yet, so each part may have any length.
CREATE FUNCTION webhooks_internal.withhold(id text, account text, subject text, type text, key text, queued_at timestamptz) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
  is_erased boolean := (
    SELECT bool_or(w.is_erasure) FROM webhooks_internal.withdrawal w
    WHERE w.scope = ANY (ARRAY[webhooks_internal.withdrawal_scope(account, subject), webhooks_internal.withdrawal_scope(account, NULL),
        webhooks_internal.withdrawal_scope(NULL, subject), webhooks_internal.withdrawal_scope(NULL, NULL)])
      AND w.made_at >= queued_at AND queued_at >= w.since AND queued_at < w.until
      AND (w.pattern IS NULL OR w.pattern = ANY (webhooks_internal.matching_patterns(left(webhooks_internal.trimmed(type), 1000)))));
BEGIN
  IF NOT is_erased AND octet_length(id) = 30 AND octet_length(account) <= 512 AND octet_length(key) BETWEEN 1 AND 1024 THEN
    INSERT INTO webhooks_internal.idempotency VALUES (account, key, id) ON CONFLICT DO NOTHING;
    IF FOUND THEN
      INSERT INTO webhooks_internal.retracted_key VALUES (clock_timestamp(), id, account, key, webhooks_internal.withdrawal_scope(account, subject));
    END IF;
  END IF;
  RETURN is_erased IS NOT NULL;
END $$;

CREATE FUNCTION webhooks_internal.expire_retracted_keys(older_than interval) RETURNS void
LANGUAGE sql AS $$
  SELECT webhooks_internal.free_keys(ARRAY(SELECT k.ctid FROM webhooks_internal.retracted_key k
    WHERE k.claimed_at < now() - coalesce(older_than, webhooks_internal.keep_events()) LIMIT 10000 FOR UPDATE SKIP LOCKED))
$$;

-- Once every source is a day past them, which leaves room for a long transaction, and has no refused event to resend.
CREATE FUNCTION webhooks_internal.expire_withdrawals() RETURNS void
LANGUAGE sql AS $$
  DELETE FROM webhooks_internal.withdrawal WHERE ctid = ANY (ARRAY(
    SELECT w.ctid FROM webhooks_internal.withdrawal w
    WHERE w.made_at < now() - interval '1 day' AND w.made_at < (SELECT min(coalesce(s.heard_at - s.lag, '-infinity')) - interval '1 day' FROM webhooks.sources s)
      AND NOT EXISTS (SELECT FROM webhooks.sources s WHERE s.set_aside > 0)
    LIMIT 1000 FOR UPDATE SKIP LOCKED))
$$;
