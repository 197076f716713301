
-- What an account's token may store. These are triggers, so that they hold for every function that writes the tables.

CREATE FUNCTION webhooks_internal.limit_tenant_endpoint() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  most integer := current_setting('webhooks.max_tenant_endpoints');
BEGIN
  PERFORM webhooks_internal.check_account(NEW.account);
  -- What an operator chose may stay.
  IF NEW.profile IS DISTINCT FROM OLD.profile
    AND NOT EXISTS (SELECT FROM webhooks_internal.builtin_profile p WHERE p.name = NEW.profile)
    AND NOT EXISTS (SELECT FROM webhooks.current_token t WHERE NEW.profile = ANY (t.profiles))
  THEN
    PERFORM webhooks_internal.fail('42501', 'profile', format('this token may not choose profile "%s"', NEW.profile),
      hint => 'Choose a built-in profile, or one that the token names.');
  END IF;
  IF NEW.max_concurrency > webhooks_internal.default_concurrency() AND NEW.max_concurrency IS DISTINCT FROM OLD.max_concurrency THEN
    PERFORM webhooks_internal.fail('42501', 'max_concurrency',
      format('an account''s token may set max_concurrency to at most %s', webhooks_internal.default_concurrency()));
  END IF;
  -- The application's sessions parse the filters again after any change to an endpoint.
  IF octet_length(NEW.filter::text) > 4096 AND NEW.filter IS DISTINCT FROM OLD.filter THEN
    PERFORM webhooks_internal.fail('54000', 'filter', 'an account''s token may set a filter of at most 4096 bytes');
  END IF;
  IF NEW.secret_owner = 0 AND NEW.revision IS DISTINCT FROM OLD.revision
    AND webhooks_internal.has_tenant(NEW.account) AND webhooks_internal.is_secret_reserved(NEW.account)
  THEN
    -- These say what is signed and who gets it.
    PERFORM webhooks_internal.fail('42501', setting.name, format('only an operator may change the %s of this endpoint', setting.name),
      hint => 'Add another endpoint, which will have a secret of its own.')
    FROM webhooks_internal.revision given LEFT JOIN webhooks_internal.revision stored ON stored.id = OLD.revision, LATERAL (VALUES
      ('url', given.url, stored.url), ('template', given.template::text, stored.template::text), ('profile', given.profile, stored.profile)
    ) AS setting (name, given, stored)
    WHERE given.id = NEW.revision AND setting.given IS DISTINCT FROM setting.stored;
  END IF;
  IF TG_OP = 'INSERT' THEN
    -- An account's callers take turns, so each counts the endpoints of those before it. A lock alone would let one
    -- with an older snapshot miss them, where a write raises 40001.
    PERFORM webhooks_internal.has_tenant(NEW.account);
    UPDATE webhooks_internal.tenancy t SET has_tenant = t.has_tenant WHERE t.account = NEW.account;
    IF EXISTS (SELECT FROM webhooks_internal.visible_endpoint e WHERE e.account = NEW.account AND e.deleted_at IS NULL OFFSET most - 1) THEN
      PERFORM webhooks_internal.fail('54000', NULL,
        format('account "%s" has reached its limit of %s endpoint%s', NEW.account, most, CASE WHEN most <> 1 THEN 's' END),
        hint => 'Delete an endpoint first.');
    END IF;
  END IF;
  RETURN NEW;
END $$;

CREATE OR REPLACE TRIGGER limit_tenant BEFORE INSERT OR UPDATE ON webhooks_internal.endpoint
FOR EACH ROW WHEN (webhooks_internal.token_account() IS NOT NULL) EXECUTE FUNCTION webhooks_internal.limit_tenant_endpoint();

-- An endpoint's own secret needs no check, since a tenant finds only the endpoints that it may know of.
CREATE FUNCTION webhooks_internal.limit_tenant_secret() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM webhooks_internal.check_account(NEW.account);
  IF NEW.owner = 0 AND webhooks_internal.has_tenant(NEW.account) AND webhooks_internal.is_secret_reserved(NEW.account) THEN
    PERFORM webhooks_internal.fail('42501', NULL, 'only an operator may change this secret',
      hint => 'Add an endpoint, which will have a secret of its own.');
  END IF;
  RETURN NEW;
END $$;

CREATE OR REPLACE TRIGGER limit_tenant BEFORE INSERT OR UPDATE ON webhooks_internal.secret
FOR EACH ROW WHEN (webhooks_internal.token_account() IS NOT NULL) EXECUTE FUNCTION webhooks_internal.limit_tenant_secret();

-- HTTP clients resolve such a part of a path, so a DELETE of the endpoint would go to its account. This holds for operators' tokens too.
CREATE FUNCTION webhooks_internal.refuse_dot_id() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM webhooks_internal.check_rule('id', webhooks_internal.token_id() IS NULL, 'A URL cannot name an endpoint whose id is "." or "..".');
  RETURN NEW;
END $$;

CREATE OR REPLACE TRIGGER refuse_dot_id BEFORE INSERT ON webhooks_internal.endpoint
FOR EACH ROW WHEN (NEW.id IN ('.', '..')) EXECUTE FUNCTION webhooks_internal.refuse_dot_id();
