
-- What users have granted or revoked is undone here and done again at the end. Left in place, it would be recorded
-- as the extension's own, and dumps would leave it out.
CREATE TABLE webhooks_internal.saved_grant AS
WITH object (classid, oid, column_number, kind, name, argument_types, columns, owner, acl) AS (
  SELECT tableoid, oid, 0, 'SCHEMA', nspname::text, NULL::oid[], '', nspowner, coalesce(nspacl, acldefault('n', nspowner))
  FROM pg_namespace WHERE nspname IN ('webhooks', 'webhooks_internal')
  UNION ALL
  SELECT tableoid, oid, 0, 'ROUTINE', format('%s.%I', pronamespace::regnamespace, proname), ARRAY(SELECT unnest(proargtypes)), '',
    proowner, coalesce(proacl, acldefault('f', proowner))
  FROM pg_proc WHERE pronamespace IN ('webhooks'::regnamespace, 'webhooks_internal'::regnamespace)
  UNION ALL
  SELECT c.tableoid, c.oid, a.number, CASE c.relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, c.oid::regclass::text, NULL, a.list, c.relowner, a.acl
  FROM pg_class c, LATERAL (
    SELECT 0, '', c.relacl
    UNION ALL SELECT attnum, format('(%I)', attname), attacl FROM pg_attribute WHERE attrelid = c.oid AND NOT attisdropped
  ) AS a (number, list, acl)
  WHERE c.relnamespace IN ('webhooks'::regnamespace, 'webhooks_internal'::regnamespace)
), ours AS (
  SELECT o.*, i.initprivs FROM object o
  LEFT JOIN pg_init_privs i ON (i.classoid, i.objoid, i.objsubid) = (o.classid, o.oid, o.column_number)
  WHERE o.kind = 'SCHEMA' OR EXISTS (SELECT FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid
    WHERE (d.classid, d.objid, d.deptype) = (o.classid, o.oid, 'e') AND e.extname = 'webhooks')
)
SELECT o.kind, o.name, o.argument_types, o.columns, change.position, change.is_granted, change.privilege_type, change.is_grantable,
  CASE WHEN o.kind = 'ROUTINE' THEN o.oid::regprocedure::text ELSE o.name END AS old_name,
  coalesce(nullif(change.grantee, 0)::regrole::text, 'PUBLIC') AS grantee, nullif(change.grantor, o.owner)::regrole AS grantor
FROM ours o, LATERAL (
  SELECT a.*, true FROM aclexplode(o.acl) WITH ORDINALITY a
  WHERE NOT EXISTS (SELECT FROM aclexplode(o.initprivs) i
    WHERE (i.grantee, i.privilege_type, i.is_grantable) = (a.grantee, a.privilege_type, a.is_grantable))
  UNION ALL
  SELECT o.owner, i.grantee, i.privilege_type, false, 0, false FROM aclexplode(o.initprivs) i
  WHERE NOT EXISTS (SELECT FROM aclexplode(o.acl) a WHERE (a.grantee, a.privilege_type) = (i.grantee, i.privilege_type))
) AS change (grantor, grantee, privilege_type, is_grantable, position, is_granted)
WHERE change.grantee <> o.owner AND o.name <> 'webhooks_internal.run_outside_extension';

DO $$
DECLARE
  saved webhooks_internal.saved_grant;
BEGIN
  FOR saved IN SELECT * FROM webhooks_internal.saved_grant WHERE is_granted AND grantor IS NULL LOOP
    EXECUTE format('REVOKE %s %s ON %s %s FROM %s CASCADE', saved.privilege_type, saved.columns, saved.kind, saved.old_name, saved.grantee);
  END LOOP;
END $$;
