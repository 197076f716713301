
-- Both are null without a token, and the account is null under an operator's too.
CREATE FUNCTION webhooks_internal.token_id()
RETURNS text LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'webhooks_token_id';
CREATE FUNCTION webhooks_internal.token_account()
RETURNS text LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'webhooks_token_account';

-- The endpoints that the token in force may know of, and all of them without one. Whatever finds or shows an endpoint
-- or its deliveries starts here. One that was internal once stays hidden, since its deliveries keep their URLs.
CREATE VIEW webhooks_internal.visible_endpoint AS
SELECT e.* FROM webhooks_internal.endpoint_status e
WHERE (SELECT webhooks_internal.token_account()) IS NULL OR (
  e.account = (SELECT webhooks_internal.token_account())
  AND (SELECT true FROM webhooks_internal.revision r WHERE r.endpoint = e.key AND r.internal LIMIT 1) IS NULL
  -- Retention removes a deleted endpoint's revisions.
  AND (e.deleted_at IS NULL OR (SELECT true FROM webhooks_internal.revision r WHERE r.id = e.revision)));

-- False for an event that went only to endpoints which the token may not know of.
CREATE FUNCTION webhooks_internal.token_may_recover(event_id text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (
    SELECT coalesce(bool_or((SELECT true FROM webhooks_internal.visible_endpoint e WHERE e.key = d.endpoint)), count(*) = 0)
    FROM webhooks_internal.delivery d WHERE d.event_id = token_may_recover.event_id);
END $$;
