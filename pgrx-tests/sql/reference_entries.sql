-- The declaration that starts each public function's or view's entry in the reference, and the names that the entry must explain.
WITH columns AS (
  SELECT c.relname, c.relkind, c.reltype, string_agg(a.attname || ' ' || format_type(a.atttypid, NULL), ', ' ORDER BY a.attnum) AS list
  FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
  WHERE c.relnamespace = 'webhooks'::regnamespace GROUP BY c.oid
), routine AS (
  SELECT * FROM pg_proc WHERE pronamespace = 'webhooks'::regnamespace
), overload AS (
  SELECT p.proname, a.position, a.name, format_type(a.type, NULL) AS type,
    -- The conventions say that under a token an omitted account is the token's.
    split_part(replace(pg_get_function_arg_default(p.oid, a.position::integer), 'COALESCE(webhooks_internal.token_account(), ', ''), '::', 1) AS fallback
  FROM routine p, unnest(p.proargnames, p.proargtypes::oid[]) WITH ORDINALITY AS a (name, type, position)
), parameter AS (
  SELECT proname, position, name, fallback IS NULL AS is_required,
    concat(name, ' ', string_agg(DISTINCT type, '|' ORDER BY type), ' = ' || nullif(fallback, 'NULL')) AS declared
  FROM overload GROUP BY proname, position, name, fallback
), entry (name, declaration, explained) AS (
  SELECT relname, 'columns ' || list, NULL FROM columns WHERE relkind <> 'c'
  UNION
  SELECT p.proname, concat(p.proname, '(', concat_ws(', ', a.required, CASE WHEN a.optional IS NOT NULL THEN '...' END), ')',
    ' optional ' || a.optional,
    ' returns ' || nullif(pg_get_function_result(p.oid), 'void'), ' (' || c.list || ')', ' role ', coalesce(r.role, 'superuser')), a.explained
  FROM routine p
  CROSS JOIN LATERAL (
    SELECT string_agg(declared, ', ' ORDER BY position) FILTER (WHERE is_required) AS required,
      string_agg(declared, ', ' ORDER BY position) FILTER (WHERE NOT is_required) AS optional,
      string_agg(name, ' ') FILTER (WHERE NOT is_required AND name NOT IN ('account', 'endpoint', 'subject')) AS explained
    FROM parameter WHERE proname = p.proname
  ) a
  LEFT JOIN columns c ON c.reltype = p.prorettype AND c.relkind = 'c'
  LEFT JOIN LATERAL (
    SELECT role FROM unnest('{webhooks_emitter,webhooks_monitor,webhooks_admin,webhooks_relay}'::text[]) role
    WHERE has_function_privilege(role, p.oid, 'EXECUTE') LIMIT 1
  ) r ON true
)
SELECT name, replace(declaration, 'timestamp with time zone', 'timestamptz'), coalesce(explained, '') FROM entry ORDER BY name
