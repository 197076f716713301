
ALTER TYPE webhooks_internal.tally RENAME TO new_counts;

INSERT INTO webhooks_internal.replaced_function VALUES ('webhooks_internal.add_tallies(jsonb)');
