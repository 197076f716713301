-- A value is plain if turning it into JSON runs nobody's code and reads no search_path or locale.
WITH RECURSIVE typed AS (
  SELECT a.attname, a.attnum, a.attgenerated, a.attcollation, a.atttypmod, a.atttypid AS base FROM pg_attribute a
  WHERE a.attrelid = $1 AND a.attnum > 0 AND NOT a.attisdropped
  UNION ALL
  SELECT a.attname, a.attnum, a.attgenerated, a.attcollation, t.typtypmod, t.typbasetype FROM typed a JOIN pg_type t ON t.oid = a.base WHERE t.typtype = 'd'
)
SELECT a.attname::text, a.attnum,
  t.oid < 10000 AND t.typname !~ '^_?(reg|money|aclitem)' AND a.attgenerated <> 'v',
  CASE WHEN t.typname IN ('int2', 'int4') THEN 'bigint' WHEN t.typname = 'varchar' THEN 'text' ELSE format_type(t.oid, -1) END,
  coalesce((SELECT min(o.oprnamespace::regnamespace::text) FROM pg_operator o
    WHERE o.oprname = '=' AND o.oprleft = t.oid AND o.oprright = t.oid AND o.oprowner = t.typowner), 'pg_catalog'),
  (SELECT array_position(k.conkey, a.attnum) FROM pg_constraint k WHERE k.conrelid = $1 AND k.contype = 'p'),
  -- The printed expression leaves out the cast to the column's type, which may round it.
  (SELECT format('(%s)::%s', pg_get_expr(d.adbin, d.adrelid), format_type(t.oid, a.atttypmod)) FROM pg_attrdef d
    WHERE a.attgenerated = 'v' AND d.adrelid = $1 AND d.adnum = a.attnum),
  t.typcategory::text,
  loose.oid IS NULL AND (t.typtype = 'e' OR t.oid = ANY ('{int2,int4,int8,text,varchar,uuid}'::regtype[])),
  t.oid, a.attcollation, loose.oid::regcollation::text,
  CASE WHEN t.typname IN ('int2', 'int4', 'int8') THEN 0 WHEN a.atttypmod < 0 THEN NULL
    WHEN t.typname = 'numeric' THEN (a.atttypmod - 4) & 2047 WHEN t.typcategory = 'D' THEN a.atttypmod END
FROM typed a JOIN pg_type t ON t.oid = a.base
LEFT JOIN pg_collation loose ON loose.oid = a.attcollation AND NOT loose.collisdeterministic
WHERE t.typtype <> 'd'
ORDER BY a.attnum
