SELECT format('the login %I has more rights than it needs (%s); webhooks_client is enough', current_user, string_agg(right_name, ', '))
FROM (
  SELECT rolname::text FROM pg_roles
  WHERE rolname NOT IN (current_user, 'webhooks_client') AND pg_has_role(oid, 'MEMBER') AND NOT current_setting('is_superuser')::boolean
  UNION ALL
  SELECT name FROM pg_roles, LATERAL (VALUES ('SUPERUSER', rolsuper), ('CREATEROLE', rolcreaterole), ('REPLICATION', rolreplication)) AS a (name, is_held)
  WHERE rolname = current_user AND is_held
) AS rights (right_name) HAVING count(*) > 0
UNION ALL
SELECT CASE WHEN count(*) = 0
  THEN 'the database has no webhooks.use_token(); create or update the extension'
  ELSE format('the login %I may not use tokens; run GRANT webhooks_client TO %1$I', current_user) END
FROM pg_proc WHERE proname = 'use_token' AND pronamespace = to_regnamespace('webhooks')
HAVING bool_or(has_function_privilege(oid, 'EXECUTE')) IS NOT TRUE
