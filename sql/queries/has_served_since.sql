-- Whether a worker has run here since the recovery that ended by $1. Only a worker writes endpoint_state. An idle one
-- shows in the statistics, which a recovery discards, by the two scans that every pass of retention makes.
-- A database that was held or released since then shows only that this library's worker has run.
SELECT n.token IS NOT NULL AND coalesce(to_jsonb(n) ->> 'backup_start', obj_description(n.tableoid, 'pg_class')) IS NULL AND (
  EXISTS (SELECT FROM webhooks_internal.endpoint_state WHERE greatest(last_success_at, last_error_at) > $1)
  OR pg_stat_get_numscans('webhooks_internal.retention_mark'::regclass) > 0 AND pg_stat_get_numscans('webhooks_internal.notification_pkey'::regclass) > 0)
FROM webhooks_internal.node n
