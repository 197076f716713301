
-- An update cannot build it on a large table, since that would block emit. Null while it is missing.
CREATE VIEW webhooks_internal.account_index AS
SELECT (SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass('webhooks_internal.event_by_account')) AS is_valid;

-- The accounts that have events, by skipping through that index.
CREATE VIEW webhooks_internal.event_account AS
WITH RECURSIVE found AS (
  (SELECT account FROM webhooks_internal.event ORDER BY account LIMIT 1)
  UNION ALL
  SELECT next.* FROM found, LATERAL (SELECT v.account FROM webhooks_internal.event v WHERE v.account > found.account ORDER BY v.account LIMIT 1) next
)
SELECT * FROM found;

-- The events that may be meant, from the one index that fits. A null account stands for all.
CREATE FUNCTION webhooks_internal.find_events(event text, subject text, account text, since timestamptz, until timestamptz)
RETURNS TABLE (id text, account text, type text, subject text, created_at timestamptz, is_scheduled boolean) LANGUAGE sql STABLE AS $$
  SELECT id, account, type, subject, created_at, is_scheduled FROM webhooks_internal.event v
  WHERE v.id = $1
  UNION ALL
  SELECT id, account, type, subject, created_at, is_scheduled FROM webhooks_internal.event v
  WHERE $1 IS NULL AND v.subject = $2
  UNION ALL
  SELECT id, account, type, subject, created_at, is_scheduled FROM webhooks_internal.event v
  WHERE num_nonnulls($1, $2) = 0 AND v.account = $3 AND v.created_at >= $4 AND v.created_at < $5
  UNION ALL
  SELECT v.* FROM webhooks_internal.event_account a, LATERAL (
    SELECT id, account, type, subject, created_at, is_scheduled FROM webhooks_internal.event v
    WHERE v.account = a.account AND v.created_at >= $4 AND v.created_at < $5 OFFSET 0
  ) v
  WHERE num_nonnulls($1, $2, $3) = 0 AND (SELECT is_valid FROM webhooks_internal.account_index)
  UNION ALL
  SELECT id, account, type, subject, created_at, is_scheduled FROM webhooks_internal.event v
  WHERE num_nonnulls($1, $2, $3) = 0 AND (SELECT is_valid FROM webhooks_internal.account_index) IS NOT TRUE
  -- Keeps the caller's conditions from choosing another index.
  OFFSET 0
$$;

CREATE FUNCTION webhooks.retract(event text DEFAULT NULL, type text DEFAULT NULL, subject text DEFAULT NULL,
  since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL, dry_run boolean DEFAULT false,
  account text DEFAULT 'default', all_accounts boolean DEFAULT false)
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
  pattern text := webhooks_internal.type_pattern(type);
  has_range boolean := num_nonnulls(since, until) > 0;
  ids text[];
BEGIN
  PERFORM webhooks_internal.check_account(account), webhooks_internal.require(dry_run, 'dry_run'),
    webhooks_internal.check_rule('until', since <= until, 'It must not be earlier than since.'),
    webhooks_internal.check_rule('account', account = 'default' OR NOT webhooks_internal.require(all_accounts, 'all_accounts'),
      'Give account or all_accounts, and not both.');
  IF num_nonnulls(event, type, subject, since) = 0 THEN
    PERFORM webhooks_internal.fail('22004', 'event', 'give at least one of event, type, subject and since',
      hint => 'For every event of the application, pass type => ''*''.');
  END IF;
  IF webhooks_internal.require(all_accounts, 'all_accounts') THEN
    account := NULL;
  END IF;
  event := webhooks_internal.keyword(event);
  since := coalesce(since, '-infinity');
  until := coalesce(until, 'infinity');
  IF event IS NOT NULL AND NOT EXISTS (SELECT FROM webhooks_internal.event v WHERE v.id = event AND (account IS NULL OR v.account = account)) THEN
    PERFORM webhooks_internal.fail('42704', 'event', format('event "%s" does not exist', left(event, 120)),
      'The account is "' || account || '".', 'An event id starts with "evt_". To retract by type, pass type => the type or pattern.');
  END IF;
  ids := ARRAY(
    SELECT v.id FROM (
      SELECT v.* FROM webhooks_internal.find_events(event, subject, account, since, until) v
      WHERE v.created_at >= since AND v.created_at < until AND (v.is_scheduled IS NULL OR NOT has_range)
      UNION ALL
      -- While an event waits for its time, created_at is that time and says nothing of when it was emitted.
      SELECT v.* FROM webhooks_internal.scheduled s, webhooks_internal.find_events(s.event_id, NULL, NULL, NULL, NULL) v
      WHERE has_range AND s.emitted_at >= since AND s.emitted_at < until AND (event IS NULL OR s.event_id = event)
    ) v
    WHERE (account IS NULL OR v.account = account) AND (subject IS NULL OR v.subject = subject) AND NOT starts_with(v.id, 'evt_test_')
      AND (pattern IS NULL OR pattern = ANY (webhooks_internal.matching_patterns(v.type))));
  IF dry_run THEN
    RETURN (SELECT count(*) FROM webhooks_internal.event v WHERE v.id = ANY (ids) AND v.retracted_at IS NULL);
  END IF;
  -- This waits for whoever is queueing one of them again, so the next statement sees every delivery.
  WITH marked AS (UPDATE webhooks_internal.event v SET retracted_at = now() WHERE v.id = ANY (ids) AND v.retracted_at IS NULL RETURNING v.id)
  SELECT array_agg(marked.id) INTO ids FROM marked;
  PERFORM webhooks_internal.require_seen_deliveries(ids);
  PERFORM webhooks_internal.end_deliveries(ARRAY(SELECT q.id FROM webhooks_internal.queue q WHERE q.event_id = ANY (ids)),
    'stopped: The event was retracted.');
  RETURN coalesce(cardinality(ids), 0);
END $$;
COMMENT ON FUNCTION webhooks.retract IS 'Ends events'' pending deliveries for good, and returns the number of events.';
