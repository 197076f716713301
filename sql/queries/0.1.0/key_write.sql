INSERT INTO webhooks_internal.key (key) VALUES (decode($1, 'hex')) ON CONFLICT DO NOTHING
