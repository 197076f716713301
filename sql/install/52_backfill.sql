
CREATE FUNCTION webhooks_internal.backfill_step(relation regclass, event text, account text, endpoint text, key text[], count integer)
RETURNS jsonb LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_backfill_step';

-- It runs with the caller's rights. A procedure that commits can have no SET clause.
CREATE PROCEDURE webhooks.backfill(relation regclass, event text DEFAULT NULL, account text DEFAULT NULL, endpoint text DEFAULT NULL,
  after text[] DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
  -- Writers wait for at most a step, so each is sized to take about this long.
  step_time CONSTANT interval := '20 milliseconds';
  size integer := 8;
  total bigint := 0;
  has_warned boolean := false;
  reported timestamptz := pg_catalog.clock_timestamp();
  started timestamptz;
  step record;
  locked jsonb;
BEGIN
  LOOP
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    started := pg_catalog.clock_timestamp();
    SELECT * INTO step FROM pg_catalog.jsonb_to_record(webhooks_internal.backfill_step(relation, event, account, endpoint, after, size))
      AS (last text[], skipped jsonb, count integer, is_unordered boolean);
    EXIT WHEN step.last IS NULL;
    size := CASE WHEN pg_catalog.clock_timestamp() - started > step_time THEN greatest(size / 2, 1) ELSE least(size + size / 4 + 1, 2000) END;
    total := total + step.count;
    -- Each in a transaction of its own, which holds no other row while it waits.
    FOREACH locked IN ARRAY ARRAY(SELECT pg_catalog.jsonb_array_elements(step.skipped)) LOOP
      COMMIT;
      SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
      total := total + (webhooks_internal.backfill_step(relation, event, account, endpoint,
        ARRAY(SELECT pg_catalog.jsonb_array_elements_text(locked)), NULL) ->> 'count')::integer;
    END LOOP;
    after := step.last;
    IF step.is_unordered AND NOT has_warned THEN
      has_warned := true;
      RAISE WARNING 'a receiver may get a row''s snapshot after a newer event about it'
        USING HINT = 'Make the endpoint ordered, or the watch''s event types versioned.';
    END IF;
    IF pg_catalog.clock_timestamp() - reported > '2 seconds' THEN
      COMMIT;
      reported := pg_catalog.clock_timestamp();
      RAISE NOTICE 'backfill has emitted % events; to resume from here, pass after => %', total, pg_catalog.quote_literal(after::text);
    END IF;
  END LOOP;
  RAISE NOTICE 'backfill is done, and has emitted % events', total;
END $$;
COMMENT ON PROCEDURE webhooks.backfill IS 'Emits <event>.snapshot for each existing row of a watched table, committing as it goes.';
