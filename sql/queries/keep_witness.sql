SELECT webhooks_internal.keep_witness()
