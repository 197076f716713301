
CREATE FUNCTION webhooks_internal.bind_watches() RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_bind_watches';
SELECT webhooks_internal.bind_watches();
DROP FUNCTION webhooks_internal.bind_watches;
