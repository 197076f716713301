SELECT t.tgrelid::regclass::text FROM pg_trigger t
WHERE t.tgname = $2::name AND t.tgenabled NOT IN ('O', 'A')
  AND (t.tgrelid = $1 OR $1 IN (SELECT relid::oid FROM pg_partition_ancestors(t.tgrelid)))
ORDER BY t.oid LIMIT 1
