-- This schema cannot record that a failover was dealt with, so each session catches up with the clock.
SELECT setval('webhooks_internal.state_version', greatest(last_value, $1)) FROM webhooks_internal.state_version
WHERE CASE WHEN NOT pg_is_in_recovery() THEN pg_walfile_name(pg_current_wal_lsn()) NOT LIKE '00000001%' END
