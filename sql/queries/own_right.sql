-- Whether role $3 could use a function or relation if it were not in webhooks_client.
SELECT (NOT $1 AND pg_has_role($3, 'pg_read_all_data', 'USAGE')) OR EXISTS (
  SELECT FROM (
    SELECT coalesce(proacl, acldefault('f', proowner)) FROM pg_proc WHERE $1 AND oid = $2
    UNION ALL
    SELECT coalesce(relacl, acldefault('r', relowner)) FROM pg_class WHERE NOT $1 AND oid = $2
  ) AS object (acl), aclexplode(acl) a
  WHERE a.privilege_type IN ('EXECUTE', 'SELECT') AND a.grantee <> 'webhooks_client'::regrole
    AND (a.grantee = 0 OR pg_has_role($3, a.grantee, 'USAGE')))
