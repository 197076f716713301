\echo Use "CREATE EXTENSION webhooks" to load this file. \quit

-- A schema's owner can replace what is in it, and our functions run as a superuser.
DO $$
DECLARE
  taken name := (
    SELECT n.nspname FROM pg_namespace n JOIN pg_roles r ON r.oid = n.nspowner
    WHERE n.nspname IN ('webhooks', 'webhooks_internal') AND NOT r.rolsuper LIMIT 1);
BEGIN
  IF taken IS NOT NULL THEN
    RAISE insufficient_privilege USING
      MESSAGE = format('schema "%s" already exists and is not owned by a superuser', taken),
      HINT = 'Rename or drop the schema, then create the extension again.';
  END IF;
  -- An overload that was already there could catch calls that are meant for ours.
  IF EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = to_regnamespace('webhooks') AND deptype = 'n') THEN
    RAISE duplicate_schema USING
      MESSAGE = 'schema "webhooks" already exists and is not empty',
      HINT = 'Rename the schema or move its objects, then create the extension again.';
  END IF;
  IF to_regnamespace('webhooks') IS NULL THEN
    CREATE SCHEMA webhooks;
  END IF;
END $$;

CREATE SCHEMA webhooks_internal;

COMMENT ON SCHEMA webhooks IS 'Signed, retried, recorded webhooks.';
COMMENT ON SCHEMA webhooks_internal IS 'The storage and helpers behind the webhooks schema. Not for direct use.';
