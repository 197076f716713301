-- What the reference must say of each public function and view: the start of each table row, in order.
WITH routine AS (
  SELECT * FROM pg_proc WHERE pronamespace = 'webhooks'::regnamespace
), column_row AS (
  SELECT c.relname, c.relkind, c.reltype, a.attnum, format('| `%s` | `%s` |', a.attname, format_type(a.atttypid, NULL)) AS cells
  FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
  WHERE c.relnamespace = 'webhooks'::regnamespace
), parameter AS (
  SELECT p.proname, a.position, a.name, format('`%s`', format_type(a.type, NULL)) AS type,
    -- The conventions say that under a token an omitted account is the token's.
    split_part(replace(pg_get_function_arg_default(p.oid, a.position::integer), 'COALESCE(webhooks_internal.token_account(), ', ''), '::', 1) AS fallback
  FROM routine p, unnest(p.proargnames, p.proargtypes::oid[]) WITH ORDINALITY AS a (name, type, position)
), entry (name, position, cells) AS (
  SELECT relname, attnum, cells FROM column_row WHERE relkind <> 'c'
  UNION ALL
  SELECT proname, position, format('| `%s` | %s | %s |', name, string_agg(DISTINCT type, ', ' ORDER BY type),
    CASE WHEN fallback IS NULL THEN 'required' WHEN fallback = 'NULL' THEN 'null' ELSE format('`%s`', fallback) END)
  FROM parameter GROUP BY proname, position, name, fallback
  UNION
  SELECT proname, 1000, format('- **Returns** `%s`', coalesce(pg_get_function_result(oid), 'void')) FROM routine
  UNION
  SELECT proname, 1001, '- **Role** ' || coalesce((
    SELECT format('`%s`', role) FROM unnest('{webhooks_emitter,webhooks_monitor,webhooks_admin,webhooks_relay}'::text[]) role
    WHERE has_function_privilege(role, oid, 'EXECUTE') LIMIT 1), 'superuser') FROM routine
  UNION
  SELECT proname, 1002, '- **Errors** ' FROM routine
  UNION ALL
  SELECT p.proname, 2000 + c.attnum, c.cells FROM routine p JOIN column_row c ON c.reltype = p.prorettype AND c.relkind = 'c'
)
SELECT name, cells FROM entry ORDER BY name, position
