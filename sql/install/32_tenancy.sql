
-- Whoever knows a secret, or can have a body of their choice signed with it, can forge requests to every endpoint that it
-- signs for. So once an account has a tenant, no new endpoint shares a secret across the line that visible_endpoint draws.

-- The endpoints that are or were internal, and that their account's secret signs for.
CREATE VIEW webhooks_internal.internal_sharer AS
SELECT e.account, e.id FROM webhooks_internal.endpoint e WHERE e.secret_owner = 0 AND e.deleted_at IS NULL
  AND (SELECT true FROM webhooks_internal.revision r WHERE r.endpoint = e.key AND r.internal LIMIT 1);

-- The accounts whose secret is closed to their tenant, because it has signed for an internal endpoint from before.
CREATE VIEW webhooks_internal.reserved_secret AS
SELECT t.account FROM webhooks_internal.tenancy t
WHERE t.has_tenant AND t.may_share AND (SELECT true FROM webhooks_internal.internal_sharer s WHERE s.account = t.account LIMIT 1);

-- Keeps the answer true until the transaction ends. A snapshot that is too old to see the tenant raises 40001.
CREATE FUNCTION webhooks_internal.has_tenant(account text) RETURNS boolean
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
  -- A tenant stays, so there is nothing to lock, and no wait for one that is adding an endpoint.
  IF EXISTS (SELECT FROM webhooks_internal.tenancy t WHERE t.account = account AND t.has_tenant) THEN
    RETURN true;
  END IF;
  -- A shard that has become the manager has the tokens, and not the rows.
  INSERT INTO webhooks_internal.tenancy
  VALUES (account, EXISTS (SELECT FROM webhooks_internal.token t WHERE t.account = account AND t.access <> 'emit'), true) ON CONFLICT DO NOTHING;
  RETURN (SELECT t.has_tenant FROM webhooks_internal.tenancy t WHERE t.account = account FOR SHARE);
END $$;

CREATE FUNCTION webhooks_internal.is_secret_reserved(account text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
BEGIN
  RETURN EXISTS (SELECT FROM webhooks_internal.reserved_secret r WHERE r.account = account);
END $$;

CREATE FUNCTION webhooks_internal.admit_tenant(account text) RETURNS void
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
  IF NOT EXISTS (SELECT FROM webhooks_internal.tenancy t WHERE t.account = account AND t.has_tenant) THEN
    INSERT INTO webhooks_internal.tenancy VALUES (account, true, EXISTS (SELECT FROM webhooks_internal.internal_sharer s WHERE s.account = account))
    ON CONFLICT ON CONSTRAINT tenancy_pkey DO UPDATE SET has_tenant = true;
  END IF;
  IF webhooks_internal.is_secret_reserved(account) THEN
    PERFORM webhooks_internal.warn(
      format('the secret of account "%s" signs for internal endpoint "%s", so it is not for the tenant', account, s.id),
      format('Give that endpoint its own with webhooks.rotate_secret(%L, %L).', account, s.id))
    FROM webhooks_internal.internal_sharer s WHERE s.account = account LIMIT 10;
  END IF;
END $$;
