
-- Roles belong to the cluster, so another database or pg_dumpall may have brought ours, and they outlive us. Such a role
-- has our comment or, from 0.1.0, the admin's two memberships. Any other must not gain our rights by its name alone.
DO $$
DECLARE
  mark CONSTANT text := 'A role of the webhooks extension.';
  -- The manual of 0.1.0 let users make these three beforehand, with members.
  earliest CONSTANT name[] := '{webhooks_emitter,webhooks_monitor,webhooks_admin}';
  are_linked CONSTANT boolean := (
    SELECT count(DISTINCT roleid) = 2 FROM pg_auth_members
    WHERE member = to_regrole('webhooks_admin') AND roleid IN (to_regrole('webhooks_emitter'), to_regrole('webhooks_monitor')));
  is_update CONSTANT boolean := to_regclass('webhooks_internal.node') IS NOT NULL;
  wanted record;
BEGIN
  FOR wanted IN
    SELECT name, r.oid, remark, m.*,
      r.rolcanlogin OR r.rolsuper OR r.rolcreaterole OR r.rolcreatedb OR r.rolreplication OR r.rolbypassrls AS has_attributes,
      remark IS NOT DISTINCT FROM mark OR name = ANY (earliest) AND (are_linked OR is_update) AS is_ours
    FROM unnest(earliest || '{webhooks_client,webhooks_relay}'::name[]) name
    LEFT JOIN pg_roles r ON r.rolname = name, shobj_description(r.oid, 'pg_authid') remark, LATERAL (
      SELECT string_agg(DISTINCT member::regrole::text, ', ') AS members,
        string_agg(DISTINCT member::regrole::text, ', ') FILTER (WHERE admin_option) AS granters
      FROM pg_auth_members a JOIN pg_roles u ON u.oid = a.member WHERE a.roleid = r.oid AND NOT u.rolsuper
        AND NOT (u.rolname = 'webhooks_admin' AND name = ANY (earliest) AND NOT admin_option)) m
  LOOP
    IF wanted.oid IS NULL THEN
      EXECUTE format('CREATE ROLE %I', wanted.name);
    ELSIF NOT wanted.is_ours AND (wanted.has_attributes OR wanted.granters IS NOT NULL OR wanted.members IS NOT NULL AND wanted.name <> ALL (earliest)) THEN
      RAISE duplicate_object USING
        MESSAGE = format('role "%s" already exists and was not made by the webhooks extension', wanted.name),
        DETAIL = CASE WHEN wanted.has_attributes THEN 'It would gain the extension''s rights, and it can log in or has other attributes.'
          ELSE format('Its members would gain the extension''s rights: %s.', wanted.members) END,
        HINT = format('Rename the role. If it should have those rights, run COMMENT ON ROLE %I IS %L instead.', wanted.name, mark);
    -- Whoever made a role can also have given it the comment or the memberships.
    ELSIF NOT is_update THEN
      IF wanted.granters IS NOT NULL OR wanted.remark IS DISTINCT FROM mark AND wanted.members IS NOT NULL THEN
        RAISE WARNING USING
          MESSAGE = format('the members of role "%s" gain its rights in this database: %s', wanted.name, wanted.members),
          HINT = 'Revoke the role from any that should not have them.';
      END IF;
      IF wanted.remark IS DISTINCT FROM mark AND wanted.has_attributes THEN
        RAISE WARNING USING
          MESSAGE = format('role "%s" gains the extension''s rights in this database, and it can log in or has other attributes', wanted.name),
          HINT = 'If it should not, remove them with ALTER ROLE.';
      END IF;
    END IF;
    IF wanted.remark IS NULL THEN
      EXECUTE format('COMMENT ON ROLE %I IS %L', wanted.name, mark);
    END IF;
  END LOOP;
  IF NOT (is_update OR pg_has_role('webhooks_admin', 'webhooks_emitter', 'USAGE') AND pg_has_role('webhooks_admin', 'webhooks_monitor', 'USAGE')) THEN
    GRANT webhooks_emitter, webhooks_monitor TO webhooks_admin;
  END IF;
END $$;
