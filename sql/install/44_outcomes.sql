
-- Tells operators, the server log and the account's other endpoints. Terse, or the call stack would follow the log line.
CREATE FUNCTION webhooks_internal.notify(about webhooks_internal.endpoint, kind text, message text, facts jsonb) RETURNS void
LANGUAGE plpgsql SET log_error_verbosity = terse AS $$
BEGIN
  INSERT INTO webhooks_internal.notification VALUES (clock_timestamp(), about.key, kind, message);
  RAISE LOG 'webhooks: endpoint % of account %: %', to_json(about.id), to_json(about.account), message;
  PERFORM webhooks_internal.emit_notice(about.account, 'webhook.' || kind, 'endpoint:' || about.id,
    (jsonb_build_object('endpoint', about.id, 'message', message) || facts)::text);
END $$;

-- Why these failures in a row pause an endpoint, or null if they do not.
CREATE FUNCTION webhooks_internal.pause_reason(profile webhooks_internal.profile, is_gone boolean, failures bigint, failing_since timestamptz)
RETURNS text LANGUAGE sql STABLE AS $$
  SELECT CASE
    WHEN is_gone AND profile.pause_on_gone THEN 'because it answered 410 Gone'
    WHEN num_nonnulls(profile.pause_after, profile.pause_after_failing_for) > 0 AND failures >= coalesce(profile.pause_after, 1)
      AND (profile.pause_after_failing_for IS NULL OR failing_since <= now() - profile.pause_after_failing_for)
      THEN CASE failures WHEN 1 THEN 'after 1 failed attempt' ELSE format('after %s failed attempts in a row', failures) END
  END
$$;

CREATE FUNCTION webhooks_internal.pause(target webhooks_internal.endpoint, reason text, last_error text) RETURNS void
LANGUAGE sql AS $$
  UPDATE webhooks_internal.endpoint_state SET paused = true WHERE endpoint = target.key;
  -- The worker ends the rest of a large backlog in its usual batches.
  SELECT webhooks_internal.routing_changed(), webhooks_internal.end_pending(target.key, webhooks_internal.stop_reason('paused'),
    ARRAY(SELECT id FROM webhooks_internal.queue WHERE endpoint = target.key LIMIT 1000 FOR UPDATE SKIP LOCKED));
  SELECT webhooks_internal.notify(target, 'endpoint_paused', format('The endpoint was paused %s.', reason), jsonb_build_object('last_error', last_error));
$$;

-- At most one notice a minute for an endpoint, and none about a notice, so they can neither flood nor loop.
CREATE FUNCTION webhooks_internal.announce_dead(target webhooks_internal.endpoint, examples text[], count integer) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  example record;
BEGIN
  -- "*" matches every type but a notice's.
  SELECT h.id, h.event_id, v.type, h.error INTO example
  FROM webhooks_internal.history h JOIN webhooks_internal.event v ON v.id = h.event_id
  WHERE h.id = ANY (examples) AND h.state = 'dead' AND '*' = ANY (webhooks_internal.matching_patterns(v.type)) LIMIT 1;
  IF FOUND THEN
    UPDATE webhooks_internal.endpoint_state SET dead_announced_at = clock_timestamp() WHERE endpoint = target.key;
    PERFORM webhooks_internal.notify(target, 'delivery_dead', format('Delivery %s failed on every attempt.', example.id), jsonb_build_object(
      'delivery_id', example.id, 'event_id', example.event_id, 'event_type', example.type, 'last_error', example.error, 'count', count));
  END IF;
END $$;

-- The counts of two periods, as they stand in the period that holds the time "at".
CREATE FUNCTION webhooks_internal.carried(counts bigint[], period_start timestamptz, at timestamptz) RETURNS bigint[]
LANGUAGE sql STABLE RETURN CASE
  WHEN at < period_start + '5 minutes' THEN counts
  WHEN at < period_start + '10 minutes' THEN ARRAY[0, counts[1]]
  ELSE '{0,0}'
END;

-- Adds the worker's new counts to the endpoints' totals, and acts on what those then say.
CREATE FUNCTION webhooks_internal.add_counts(counted jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  -- Without the endpoints that are deleted, or whose counts delete_account is removing.
  counts webhooks_internal.new_counts[] := ARRAY(
    SELECT t FROM jsonb_populate_recordset(NULL::webhooks_internal.new_counts, counted) t
    WHERE (SELECT e.deleted_at IS NULL FROM webhooks_internal.endpoint e WHERE e.key = t.endpoint) AND coalesce(
      (SELECT true FROM webhooks_internal.endpoint_state s WHERE s.endpoint = t.endpoint FOR NO KEY UPDATE SKIP LOCKED),
      (SELECT false FROM webhooks_internal.endpoint_state s WHERE s.endpoint = t.endpoint),
      true));
  troubled record;
BEGIN
  INSERT INTO webhooks_internal.endpoint_state (endpoint, resumes)
  SELECT t.endpoint, 0 FROM unnest(counts) t ON CONFLICT DO NOTHING;
  UPDATE webhooks_internal.endpoint_state s SET
    resumes = e.resumes,
    paused = s.paused AND s.resumes = e.resumes,
    consecutive_failures = t.failure_streak + CASE WHEN t.successes = 0 AND s.resumes = e.resumes THEN s.consecutive_failures ELSE 0 END,
    failing_since = coalesce(
      CASE WHEN t.successes = 0 AND s.resumes = e.resumes THEN s.failing_since END,
      CASE WHEN t.failure_streak > 0 THEN now() END),
    successes = s.successes + t.successes,
    failures = s.failures + t.failures,
    last_success_at = CASE WHEN t.successes > 0 THEN now() ELSE s.last_success_at END,
    last_error = coalesce(t.last_error, s.last_error),
    last_error_at = CASE WHEN t.last_error IS NOT NULL THEN now() ELSE s.last_error_at END,
    (period_start, period_successes, period_failures, period_total_ms, period_max_ms) = (
      SELECT date_bin('5 minutes', now(), 'epoch'), ARRAY[good[1] + t.successes, good[2]], ARRAY[bad[1] + t.failures, bad[2]],
        ARRAY[total[1] + t.total_ms, total[2]], ARRAY[greatest(most[1], t.max_ms), most[2]]
      FROM (SELECT webhooks_internal.carried(s.period_successes, s.period_start, now()), webhooks_internal.carried(s.period_failures, s.period_start, now()),
        webhooks_internal.carried(s.period_total_ms, s.period_start, now()), webhooks_internal.carried(s.period_max_ms, s.period_start, now())
      ) AS periods (good, bad, total, most))
  FROM unnest(counts) t, LATERAL (SELECT e.resumes FROM webhooks_internal.endpoint e WHERE e.key = t.endpoint LIMIT 1) e
  WHERE s.endpoint = t.endpoint;
  PERFORM webhooks_internal.add_activity(counts);

  FOR troubled IN
    SELECT e AS target, t.last_error, t.dead, t.dead_count,
      t.dead_count > 0 AND coalesce(s.dead_announced_at, '-infinity') < now() - interval '1 minute' AS announces_dead,
      CASE WHEN e.active AND NOT s.paused THEN webhooks_internal.pause_reason(p, t.gone, s.consecutive_failures, s.failing_since) END AS pause_reason
    FROM unnest(counts) t
    JOIN webhooks_internal.endpoint e ON e.key = t.endpoint
    JOIN webhooks_internal.endpoint_state s ON s.endpoint = t.endpoint
    JOIN webhooks_internal.profile p ON p.name = e.profile
    WHERE t.failures > 0
  LOOP
    IF troubled.announces_dead THEN
      PERFORM webhooks_internal.announce_dead(troubled.target, troubled.dead, troubled.dead_count);
    END IF;
    IF troubled.pause_reason IS NOT NULL THEN
      PERFORM webhooks_internal.pause(troubled.target, troubled.pause_reason, troubled.last_error);
    END IF;
  END LOOP;
END $$;
