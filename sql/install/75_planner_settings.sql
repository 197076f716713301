
-- A queue grows from nothing to millions of rows between two runs of ANALYZE, and sessions keep their
-- plans meanwhile. Only index lookups are right at every size, so the worker and these functions get no others.
CREATE VIEW webhooks_internal.planner_setting (name, value) AS
VALUES ('plan_cache_mode', 'force_generic_plan'), ('enable_seqscan', 'off'), ('enable_bitmapscan', 'off'),
  ('enable_hashjoin', 'off'), ('enable_mergejoin', 'off'), ('enable_material', 'off'), ('enable_memoize', 'off'),
  ('enable_indexscan', 'on'), ('enable_tidscan', 'on'), ('enable_nestloop', 'on'), ('max_parallel_workers_per_gather', '0'), ('jit', 'off');

DO $$
DECLARE
  settings text := (SELECT string_agg(format('SET %s = %L', name, value), ' ') FROM webhooks_internal.planner_setting);
  routine regproc;
  signature regprocedure;
BEGIN
  FOREACH routine IN ARRAY '{webhooks.history, webhooks.replay, webhooks.recover, webhooks.retry_now, webhooks.cancel, webhooks.erase,
    webhooks.purge, webhooks.retract, webhooks.delete_account, webhooks.release_all,
    webhooks.search, webhooks.delivery_payload, webhooks.delivery_attempts, webhooks.activity, webhooks_internal.account_counts,
    webhooks_internal.apply_revision, webhooks_internal.end_pending, webhooks_internal.backlog}'::regproc[]
  LOOP
    EXECUTE format('ALTER FUNCTION %s %s', routine, settings);
  END LOOP;
  -- The planner counts the lookups of visible_endpoint even where no token is in force, and would compile a query for longer than it runs.
  FOR signature IN SELECT oid FROM pg_proc WHERE prosecdef AND pronamespace IN ('webhooks'::regnamespace, 'webhooks_internal'::regnamespace) LOOP
    EXECUTE format('ALTER ROUTINE %s SET webhooks.expect_growth = on SET jit = off', signature);
  END LOOP;
END $$;
