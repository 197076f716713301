\echo Use "ALTER EXTENSION webhooks UPDATE" to load this file. \quit

DO $$
BEGIN
  CREATE FUNCTION webhooks_internal.run_outside_extension(statement text) RETURNS void
  LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_run_outside_extension';
EXCEPTION WHEN undefined_function THEN
  RAISE object_not_in_prerequisite_state USING
    MESSAGE = 'the server still runs the previous version of the webhooks library',
    HINT = 'Restart the server, then update the extension again.';
END $$;

-- Every lock is taken now, and all are given up after a short wait. So writers are held up only for moments,
-- and a deadlock never ends their transactions.
DO $$
DECLARE
  tables text := (SELECT string_agg(oid::regclass::text, ', ' ORDER BY relkind, oid) FROM pg_class
    WHERE relnamespace IN ('webhooks'::regnamespace, 'webhooks_internal'::regnamespace) AND relkind IN ('r', 'p'));
  own_timeout text := current_setting('lock_timeout');
  view regclass;
BEGIN
  FOR attempt IN 1..60 LOOP
    BEGIN
      PERFORM set_config('lock_timeout', least(25 * attempt, 300)::text, true);
      EXECUTE format('LOCK %s', tables);
      -- LOCK would go on to the system catalogs that a view reads.
      FOR view IN SELECT oid FROM pg_class
        WHERE relnamespace IN ('webhooks'::regnamespace, 'webhooks_internal'::regnamespace) AND relkind = 'v'
      LOOP
        EXECUTE format('ALTER VIEW %s RESET (check_option)', view);
      END LOOP;
      PERFORM set_config('lock_timeout', own_timeout, true);
      RETURN;
    EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
      PERFORM pg_sleep(0.2);
    END;
  END LOOP;
  RAISE lock_not_available USING
    MESSAGE = 'could not lock the tables of the webhooks extension',
    DETAIL = 'Nothing was changed.',
    HINT = 'Update again when no long transaction or dump is using them.';
END $$;

DROP EVENT TRIGGER webhooks_follow_renames;
DROP EVENT TRIGGER webhooks_key_publication;
DROP EVENT TRIGGER webhooks_require_table_owner;

-- The next files list here each function that is gone, or whose signature or result has changed.
CREATE TABLE webhooks_internal.replaced_function (function regprocedure);
