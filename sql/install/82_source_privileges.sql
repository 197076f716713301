
GRANT USAGE ON SCHEMA webhooks TO webhooks_relay;
GRANT EXECUTE ON FUNCTION webhooks.claim_source, webhooks.feed_source, webhooks.release_source TO webhooks_relay;
GRANT EXECUTE ON FUNCTION webhooks.define_source, webhooks.accept_source, webhooks.delete_source TO webhooks_admin;
GRANT SELECT ON webhooks.sources TO webhooks_monitor;
