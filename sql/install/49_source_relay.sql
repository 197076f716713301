
-- What a relay calls. It claims a source, clears the last batch from the outbox, and then feeds and clears in turn.

-- Stores one event, or returns why not.
CREATE FUNCTION webhooks_internal.emit_relayed(id text, type text, data text, account text, subject text, labels jsonb, idempotency_key text,
  endpoint text, send_at timestamptz, queued_at timestamptz)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_emit_relayed';

CREATE FUNCTION webhooks_internal.lock_source_for_relay(name text) RETURNS webhooks_internal.source
LANGUAGE plpgsql AS $$
DECLARE
  source webhooks_internal.source := webhooks_internal.lock_source(name, 'source');
BEGIN
  IF source.login <> session_user THEN
    PERFORM webhooks_internal.fail('42501', 'source', format('permission denied for source "%s"', source.name), 'It is defined for another login.');
  -- A copy would take the events away from the original.
  ELSIF (SELECT is_copy FROM webhooks_internal.node_status) THEN
    PERFORM webhooks_internal.fail('55000', NULL, 'this database was restored or copied, so it takes no events from sources',
      hint => 'If it replaces the original, call webhooks.release_all().');
  END IF;
  RETURN source;
END $$;

CREATE FUNCTION webhooks.claim_source(source text, relay text, identity jsonb, lease interval)
RETURNS webhooks.source_claim LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
  locked webhooks_internal.source := webhooks_internal.lock_source_for_relay(source);
  claim webhooks.source_claim;
BEGIN
  PERFORM webhooks_internal.check_rule('relay', length(webhooks_internal.require(relay, 'relay')) BETWEEN 1 AND 255, 'It must have 1 to 255 characters.'),
    webhooks_internal.check_rule('identity', length(webhooks_internal.require(identity, 'identity')::text) <= 4000, 'It may have at most 4000 characters.'),
    webhooks_internal.check_rule('lease', webhooks_internal.require(lease, 'lease') BETWEEN '1 second' AND '1 minute', 'It must be between 1 second and 1 minute.');
  IF locked.identity IS NULL THEN
    PERFORM webhooks_internal.pin_source(locked.name, identity);
  ELSIF locked.identity <> identity THEN
    UPDATE webhooks_internal.source s SET candidate = identity, candidate_seen_at = clock_timestamp() WHERE s.name = locked.name;
    claim.outcome := 'changed';
    RETURN claim;
  END IF;
  -- A lease that ends further off than its length was given before the clock was set back.
  UPDATE webhooks_internal.source_progress p SET step = p.step + 1, relay = relay, lease = lease, lease_until = clock_timestamp() + lease
  WHERE p.source = locked.name AND (p.relay = relay OR (p.lease_until - clock_timestamp() BETWEEN '0' AND p.lease) IS NOT TRUE)
  RETURNING 'claimed', p.step, p.numbers, p.ids, p.reasons, locked.hub, CASE WHEN NOT p.is_replaced THEN p.batches END INTO claim;
  claim.outcome := coalesce(claim.outcome, 'taken');
  RETURN claim;
END $$;
COMMENT ON FUNCTION webhooks.claim_source IS 'For the relay: takes a source''s lease if it is free, and returns the last batch.';

CREATE FUNCTION webhooks.feed_source(source text, relay text, step bigint, lag interval, set_aside bigint, batches bigint, numbers bigint[],
  ids text[], types text[], data text[], accounts text[], subjects text[], labels jsonb[], idempotency_keys text[], endpoints text[], send_ats timestamptz[],
  queued_ats timestamptz[])
RETURNS text[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
#variable_conflict use_variable
DECLARE
  locked webhooks_internal.source := webhooks_internal.lock_source_for_relay(source);
  repeats_until timestamptz;
  withdrawn_until timestamptz := (SELECT max(w.made_at) FROM webhooks_internal.withdrawal w);
  -- The most that our clock can be ahead of the source's: it showed the oldest event's time plus the lag before this call began.
  clock_lead interval := statement_timestamp() - ((SELECT min(queued_at) FROM unnest(queued_ats) queued_at) + lag);
  reasons text[];
  refused bigint;
BEGIN
  PERFORM webhooks_internal.require(numbers, 'numbers'), webhooks_internal.require(ids, 'ids'), webhooks_internal.require(batches, 'batches');
  SELECT CASE WHEN p.is_replaced AND batches < p.batches - (p.ids <> '{}')::integer THEN p.taken_until ELSE p.repeats_until END
  INTO repeats_until FROM webhooks_internal.source_progress p WHERE p.source = locked.name AND p.step = step AND p.relay = relay;
  IF NOT FOUND THEN
    PERFORM webhooks_internal.fail('55000', 'step', format('this relay no longer holds the lease of source "%s"', locked.name));
  END IF;
  reasons := ARRAY(
    SELECT CASE
      WHEN e.account <> ALL (locked.accounts)
        THEN format('source "%s" may not emit for this account. Add the account with webhooks.define_source().', locked.name)
      -- A source that was restored brings events again, and we may have removed them since.
      WHEN (SELECT true FROM webhooks_internal.event v WHERE v.id = e.id) THEN NULL
      -- Set aside, it would keep its data in the source.
      WHEN (e.queued_at <= withdrawn_until) IS TRUE AND lag IS NOT NULL
        AND webhooks_internal.is_erased_since(e.account, e.subject, e.queued_at + greatest(clock_lead, '0')) THEN NULL
      -- The outbox's resend() knows these two reasons by their first words.
      WHEN (e.queued_at <= withdrawn_until) IS TRUE AND webhooks_internal.withhold(e.id, e.account, e.subject, e.type, e.idempotency_key, e.queued_at)
        THEN 'withdrawn: It was erased or retracted in the hub before it arrived there. Delete this row, unless it was emitted after that call.'
      WHEN e.queued_at <= repeats_until
        THEN 'repeated: The source has gone back in time, and the hub may have taken this event before and removed it since. Delete this row, unless it never arrived.'
      ELSE webhooks_internal.emit_relayed(e.id, e.type, e.data, e.account, e.subject, e.labels, e.idempotency_key, e.endpoint, e.send_at, e.queued_at)
    END
    FROM (SELECT unnest(ids), unnest(types), unnest(data), unnest(accounts), unnest(subjects), unnest(labels), unnest(idempotency_keys),
      unnest(endpoints), unnest(send_ats), unnest(queued_ats)) AS e (id, type, data, account, subject, labels, idempotency_key, endpoint, send_at, queued_at));
  refused := cardinality(array_remove(reasons, NULL));
  UPDATE webhooks_internal.source_progress p SET step = step + 1, lease_until = clock_timestamp() + p.lease, heard_at = clock_timestamp(),
    lag = lag, set_aside = set_aside + refused, relayed = p.relayed + cardinality(reasons) - refused, numbers = numbers, ids = ids, reasons = reasons,
    batches = batches + (ids <> '{}')::integer, is_replaced = false, repeats_until = repeats_until,
    taken_until = greatest(p.taken_until, (SELECT max(queued_at) FROM unnest(queued_ats) queued_at))
  WHERE p.source = locked.name AND p.step = step;
  IF withdrawn_until IS NOT NULL AND ids = '{}' THEN
    PERFORM webhooks_internal.expire_withdrawals();
  END IF;
  RETURN reasons;
END $$;
COMMENT ON FUNCTION webhooks.feed_source IS 'For the relay: stores a batch of events, renews the lease, and returns for each event why it was refused, or null.';

CREATE FUNCTION webhooks.release_source(source text, relay text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  locked webhooks_internal.source := webhooks_internal.lock_source_for_relay(source);
BEGIN
  UPDATE webhooks_internal.source_progress p SET step = p.step + 1, lease_until = NULL WHERE p.source = locked.name AND p.relay = release_source.relay;
END $$;
COMMENT ON FUNCTION webhooks.release_source IS 'For the relay: gives up a source''s lease, if it holds it.';

COMMENT ON TYPE webhooks.source_claim IS 'What claim_source returns.';
COMMENT ON COLUMN webhooks.source_claim.outcome IS 'claimed, taken by another relay, or changed.';
COMMENT ON COLUMN webhooks.source_claim.step IS 'What the next feed_source must be given.';
COMMENT ON COLUMN webhooks.source_claim.numbers IS 'The last batch''s places in the outbox.';
COMMENT ON COLUMN webhooks.source_claim.ids IS 'Its events'' ids.';
COMMENT ON COLUMN webhooks.source_claim.reasons IS 'Why each was refused, or null.';
COMMENT ON COLUMN webhooks.source_claim.hub IS 'What the outbox must know this hub by.';
COMMENT ON COLUMN webhooks.source_claim.batches IS 'How many batches have left the outbox once the last is cleared, or null at first contact.';
