INSERT INTO webhooks_internal.key (key, salt)
SELECT webhooks_internal.toggle_mask(decode($1, 'hex'), salt), salt FROM gen_random_uuid() salt ON CONFLICT DO NOTHING
