SELECT webhooks_internal.add_counts($1)
