-- One line for each fact about the installed schema, leaving out whatever differs between majors.
WITH member AS (
  SELECT d.classid, d.objid, pg_describe_object(d.classid, d.objid, 0) AS name
  FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid
  WHERE d.refclassid = 'pg_extension'::regclass AND e.extname = 'webhooks' AND d.deptype = 'e'
    -- Some majors list row types and array types as members.
    AND NOT EXISTS (SELECT FROM pg_depend i WHERE (i.classid, i.objid, i.deptype) = ('pg_type'::regclass, d.objid, 'i'))
), relation AS (
  SELECT m.name, c.* FROM member m JOIN pg_class c
    ON (m.classid, m.objid) IN (('pg_class'::regclass, c.oid), ('pg_type'::regclass, c.reltype))
), routine AS (
  SELECT m.name, p.* FROM member m JOIN pg_proc p ON (m.classid, m.objid) = ('pg_proc'::regclass, p.oid)
), acl (name, items, owner) AS (
  SELECT name, relacl, relowner FROM relation
  UNION ALL SELECT name, coalesce(proacl, acldefault('f', proowner)), proowner FROM routine
  UNION ALL SELECT m.name, n.nspacl, n.nspowner FROM member m JOIN pg_namespace n ON (m.classid, m.objid) = ('pg_namespace'::regclass, n.oid)
), fact (name, position, detail) AS (
  SELECT name, 0, NULL FROM member
  UNION ALL
  SELECT name, 1, format('(%s) returns %s', pg_get_function_arguments(oid), pg_get_function_result(oid)) FROM routine
  UNION ALL
  SELECT name, 2, 'security definer' FROM routine WHERE prosecdef
  UNION ALL
  SELECT m.name, e.enumsortorder::integer, e.enumlabel::text COLLATE "default"
  FROM member m JOIN pg_enum e ON (m.classid, m.objid) = ('pg_type'::regclass, e.enumtypid)
  UNION ALL
  SELECT r.name, a.attnum, concat_ws(' ', a.attname, format_type(a.atttypid, a.atttypmod),
    'collate ' || nullif(a.attcollation, t.typcollation)::regcollation, CASE WHEN a.attnotnull THEN 'not null' END,
    'default ' || pg_get_expr(d.adbin, d.adrelid), CASE WHEN a.attidentity <> '' THEN 'identity' END) COLLATE "default"
  FROM relation r JOIN pg_attribute a ON a.attrelid = r.oid AND a.attnum > 0 AND NOT a.attisdropped
  JOIN pg_type t ON t.oid = a.atttypid
  LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
  WHERE r.relkind <> 'S'
  UNION ALL
  SELECT r.name, 2000, detail COLLATE "default" FROM relation r, LATERAL (
    SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = r.oid AND contype <> 'n'
    UNION ALL SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = r.oid AND NOT indisprimary
    UNION ALL SELECT format('%s (enabled: %s)', pg_get_triggerdef(oid), tgenabled) FROM pg_trigger WHERE tgrelid = r.oid
    UNION ALL SELECT 'with ' || unnest(r.reloptions)
    UNION ALL SELECT 'row security' WHERE r.relrowsecurity
    UNION ALL SELECT 'dumped' FROM pg_extension WHERE r.oid = ANY (extconfig)
  ) AS details (detail)
  UNION ALL
  SELECT name, 3000, format('grant %s to %s', lower(a.privilege_type), coalesce(nullif(a.grantee, 0)::regrole::text, 'public'))
  FROM acl, aclexplode(items) a WHERE a.grantee <> owner
  UNION ALL
  SELECT 'table webhooks_internal.builtin_profile', 4000, format('row %s: %s', p.name, left(md5(p::text), 12))
  FROM webhooks_internal.builtin_profile p
)
SELECT coalesce('  ' || detail, name) FROM fact ORDER BY name COLLATE "C", position, detail COLLATE "C"
