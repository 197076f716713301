-- A schema copied under another name has the same group, so the nearest tables come first.
SELECT t.relation, t.name, t.is_subscriber, coalesce(t.definition, '')
FROM webhooks_internal.watch_trigger t JOIN pg_class c ON c.oid = t.relation
WHERE t.is_subscriber AND t.parent = 0 AND starts_with(t.name, $1)
ORDER BY c.relnamespace <> $2, t.oid
