SELECT coalesce(t.name, $2), coalesce(t.schema_version, '1'), coalesce(t.versioned, false), coalesce(t.available, true)
FROM (SELECT) one LEFT JOIN webhooks_internal.event_type t ON t.folded = $1
