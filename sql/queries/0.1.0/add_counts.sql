SELECT webhooks_internal.add_tallies($1)
