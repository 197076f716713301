
COMMENT ON VIEW webhooks.endpoints IS 'The endpoints.';
COMMENT ON COLUMN webhooks.endpoints.id IS 'Unique in the account.';
COMMENT ON COLUMN webhooks.endpoints.account IS 'The account.';
COMMENT ON COLUMN webhooks.endpoints.url IS 'Where requests go. Only admins see the query string.';
COMMENT ON COLUMN webhooks.endpoints.state IS 'active, inactive or paused.';
COMMENT ON COLUMN webhooks.endpoints.held IS 'Whether hold is in force.';
COMMENT ON COLUMN webhooks.endpoints.profile IS 'The profile''s name.';
COMMENT ON COLUMN webhooks.endpoints.events IS 'The types and patterns subscribed to.';
COMMENT ON COLUMN webhooks.endpoints.filter IS 'The label values wanted.';
COMMENT ON COLUMN webhooks.endpoints.header_names IS 'The names of the custom headers.';
COMMENT ON COLUMN webhooks.endpoints.header_count IS 'The number of custom headers.';
COMMENT ON COLUMN webhooks.endpoints.description IS 'Free text.';
COMMENT ON COLUMN webhooks.endpoints.internal IS 'Whether webhooks.allowed_origins applies.';
COMMENT ON COLUMN webhooks.endpoints.max_concurrency IS 'The most requests in flight.';
COMMENT ON COLUMN webhooks.endpoints.rate_limit IS 'The most requests a second.';
COMMENT ON COLUMN webhooks.endpoints.ordered IS 'Whether each subject''s events go one at a time.';
COMMENT ON COLUMN webhooks.endpoints.consecutive_failures IS 'Failed attempts since the last success.';
COMMENT ON COLUMN webhooks.endpoints.created_at IS 'When it was created.';
COMMENT ON COLUMN webhooks.endpoints.updated_at IS 'When it was last edited, enabled or disabled.';

COMMENT ON VIEW webhooks.secrets IS 'Which secrets exist or are needed. It never shows a value.';
COMMENT ON COLUMN webhooks.secrets.account IS 'The account.';
COMMENT ON COLUMN webhooks.secrets.endpoint IS 'Null for the account''s secret.';
COMMENT ON COLUMN webhooks.secrets.state IS 'ready or missing.';
COMMENT ON COLUMN webhooks.secrets.updated_at IS 'When it last changed.';
COMMENT ON COLUMN webhooks.secrets.overlap_until IS 'Until when the previous secret also signs.';
