
-- A function that gained parameters takes over the grants of the one that it replaced.
SELECT webhooks_internal.run_outside_extension(CASE
  WHEN NOT s.is_granted THEN format('REVOKE %s %s ON %s %s FROM %s', s.privilege_type, s.columns, s.kind, present.name, s.grantee)
  ELSE format('SET LOCAL ROLE %s; GRANT %s %s ON %s %s TO %s %s; SET LOCAL ROLE %I', coalesce(s.grantor::text, quote_ident(current_user)),
    s.privilege_type, s.columns, s.kind, present.name, s.grantee, CASE WHEN s.is_grantable THEN 'WITH GRANT OPTION' END, current_setting('role'))
  END)
FROM webhooks_internal.saved_grant s, LATERAL (
  SELECT s.name WHERE s.kind = 'SCHEMA' OR to_regclass(s.name) IS NOT NULL
  UNION ALL
  SELECT p.oid::regprocedure::text FROM pg_proc p
  WHERE format('%s.%I', p.pronamespace::regnamespace, p.proname) = s.name
    AND ARRAY(SELECT unnest(p.proargtypes) LIMIT cardinality(s.argument_types)) = s.argument_types
) present (name)
ORDER BY s.kind <> 'SCHEMA', s.grantor IS NOT NULL, s.position;

DROP TABLE webhooks_internal.saved_grant;
DROP FUNCTION webhooks_internal.run_outside_extension;

SELECT webhooks_internal.routing_changed(), webhooks_internal.everything_changed();
