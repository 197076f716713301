
UPDATE webhooks_internal.key SET (key, salt) = (SELECT webhooks_internal.toggle_mask(key, fresh), fresh FROM gen_random_uuid() fresh);

-- A worker that is running now may be the last before a pg_upgrade.
SELECT webhooks_internal.keep_witness() WHERE webhooks_internal.backup_start() IS NULL;
