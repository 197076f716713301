INSERT INTO webhooks_internal.commit_call DEFAULT VALUES RETURNING ctid::text
