
UPDATE webhooks_internal.key SET (key, salt) = (SELECT webhooks_internal.toggle_mask(key, fresh), fresh FROM gen_random_uuid() fresh);
