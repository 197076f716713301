SELECT setval('webhooks_internal.state_version', last_value + is_called::integer) FROM webhooks_internal.state_version
